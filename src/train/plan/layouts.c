#include "train/plan/layouts.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "models/outline.h"
#include "train/plan/stages.h"
#include "train/recipe_keys.h"

enum {
    MOST_LISTED = 32, // lines, as a message has limited room
};

// A size is RECIPE_AUTO where any will do.
typedef struct {
    int64_t fsdp;
    int64_t tp;
    int64_t pp;
    int64_t cp;
    int64_t ep;
} Wish;

// --- The rules ---

#define REFUSE(error, ...) error_set(error, ERROR_INPUT, __VA_ARGS__)

static bool check_divides(const char *key, int64_t size, int64_t whole, const char *what,
                          Error *error) {
    return whole % size == 0 ||
           REFUSE(error, "%s=%" PRId64 " does not divide the model's %" PRId64 " %s", key, size,
                  whole, what);
}

static bool check_tensor(const Job *job, int64_t tp, Error *error) {
    const Config *config = model_config(job->model);
    if (tp > 1 && job->recipe->quantize == RECIPE_QUANTIZE_NF4) {
        return REFUSE(error, "tp=%" PRId64 " cannot split the blocks of quantize=nf4", tp);
    }
    if (tp > 1 && job->recipe->optimizer == RECIPE_OPTIMIZER_MUON) {
        return REFUSE(error, "tp=%" PRId64 " splits matrices that optimizer=muon needs whole", tp);
    }
    return check_divides("tp", tp, config->heads, "attention heads", error) &&
           (config->head_groups > 0
                ? check_divides("tp", tp, config->head_groups, "groups of heads", error)
                : check_divides("tp", tp, config->key_heads, "key and value heads", error)) &&
           check_divides("tp", tp, config->intermediate, "intermediate features", error);
}

static bool check_experts(const Job *job, int64_t ep, Error *error) {
    int64_t experts = model_facts(job->model)->experts;
    if (ep > 1 && experts == 0) {
        return REFUSE(error, "ep=%" PRId64 " splits experts, and the model has none", ep);
    }
    if (ep > 1 && job->recipe->quantize == RECIPE_QUANTIZE_NF4) {
        return REFUSE(error, "ep=%" PRId64 " cannot split the blocks of quantize=nf4", ep);
    }
    return check_divides("ep", max64(ep, 1), experts, "experts", error);
}

// Experts are sharded among the ranks that `ep` leaves of those that share a copy of other weights.
static bool suits_shards(const Mesh *mesh) {
    int32_t sharers = mesh->tensor * mesh->shards;
    return mesh->shards == 1 || sharers % mesh->experts == 0 || mesh->experts % sharers == 0;
}

static bool check_sizes(const Job *job, int32_t ranks, Wish wish, Error *error) {
    const Config *config = model_config(job->model);
    int64_t tp = max64(wish.tp, 1);
    int64_t pp = max64(wish.pp, 1);
    int64_t cp = max64(wish.cp, 1);
    if (ranks % (tp * pp * cp) != 0) {
        return REFUSE(error, "tp × pp × cp is %" PRId64 ", which does not divide the %d ranks",
                      tp * pp * cp, ranks);
    }
    if (tp * cp > 1 && model_draws_images(job->model)) {
        return REFUSE(error, "tp and cp do not split a model that draws images; use fsdp or pp");
    }
    if (pp > config->layers) {
        return REFUSE(error, "pp=%" PRId64 " is more than the model's %" PRId64 " layers", pp,
                      config->layers);
    }
    if (ranks / pp % max64(wish.ep, 1) != 0) {
        return REFUSE(error, "ep=%" PRId64 " does not divide the %" PRId64 " ranks%s", wish.ep,
                      ranks / pp, pp > 1 ? " of a stage" : "");
    }
    return check_tensor(job, tp, error) && check_divides(tp > 1 ? "tp × cp" : "cp", tp * cp,
                                                         config->heads, "attention heads", error);
}

// --- Listing ---

static bool allows(int64_t wished, int64_t size) {
    return wished == RECIPE_AUTO || wished == size;
}

// A model without experts keeps 0 for them.
static void add_expert_splits(const Job *job, Mesh mesh, int64_t ep, Layouts *layouts) {
    int64_t experts = model_facts(job->model)->experts;
    if (experts == 0) {
        array_push(layouts, mesh);
    }
    int64_t most =
        greatest_common_divisor(experts, (int64_t)mesh.tensor * mesh.context * mesh.data);
    for (mesh.experts = 1; experts > 0 && mesh.experts <= most; mesh.experts++) {
        if (most % mesh.experts == 0 && allows(ep, mesh.experts) && suits_shards(&mesh) &&
            check_experts(job, mesh.experts, &(Error){0})) {
            array_push(layouts, mesh);
        }
    }
}

static void add_shardings(const Job *job, Mesh mesh, Wish wish, Layouts *layouts) {
    int32_t holders = mesh.context * mesh.data;
    for (mesh.shards = 1; mesh.shards <= holders; mesh.shards++) {
        if (holders % mesh.shards == 0 &&
            allows(wish.fsdp == RECIPE_ALL ? holders : wish.fsdp, mesh.shards)) {
            add_expert_splits(job, mesh, wish.ep, layouts);
        }
    }
}

// fsdp=true asks for sharding, so `auto` leaves it some ranks if it can.
static void keep_sharded(Layouts *layouts) {
    int64_t kept = 0;
    for (int64_t index = 0; index < layouts->count; index++) {
        if (layouts->items[index].shards > 1) {
            layouts->items[kept++] = layouts->items[index];
        }
    }
    layouts->count = kept > 0 ? kept : layouts->count;
}

static Layouts list_wished(const Job *job, int32_t ranks, Wish wish) {
    int64_t heads = min64(model_config(job->model)->heads, ranks);
    Layouts layouts = {0};
    for (int32_t tp = 1; tp <= heads; tp++) {
        for (int32_t cp = 1; allows(wish.tp, tp) && tp * cp <= heads; cp++) {
            for (int32_t pp = 1; allows(wish.cp, cp) && pp <= MOST_STAGES; pp++) {
                if (allows(wish.pp, pp) && ranks % (tp * cp * pp) == 0 &&
                    check_sizes(job, ranks, (Wish){.tp = tp, .pp = pp, .cp = cp}, &(Error){0})) {
                    add_shardings(job, (Mesh){tp, cp, ranks / (tp * cp * pp), pp}, wish, &layouts);
                }
            }
        }
    }
    if (wish.fsdp == RECIPE_ALL) {
        keep_sharded(&layouts);
    }
    return layouts;
}

// --- Refusing ---

// A line for each `tp` and `cp`, with all the `pp` that go with them.
static void describe_choices(const Job *job, int32_t ranks, Buffer *text) {
    Layouts all = list_wished(job, ranks, (Wish){.fsdp = 1, .ep = 1});
    int lines = 0;
    for (int64_t index = 0; index < all.count && lines <= MOST_LISTED; index++) {
        const Mesh *mesh = &all.items[index];
        if (mesh->stages > 1) {
            buffer_format(text, ", %d", mesh->stages);
        } else if (lines++ < MOST_LISTED) {
            buffer_format(text, "\n  tp=%d cp=%d pp=1", mesh->tensor, mesh->context);
        } else {
            buffer_append_string(text, "\n  and more");
        }
    }
    array_free(&all);
}

static void find_cause(const Job *job, int32_t ranks, Wish wish, Error *cause) {
    if (!check_sizes(job, ranks, wish, cause)) {
        return;
    }
    Layouts others = list_wished(job, ranks, (Wish){wish.fsdp, wish.tp, wish.pp, wish.cp, 1});
    if (others.count > 0) {
        error_record(cause, ERROR_INPUT,
                     "neither of ep=%" PRId64 " and tp × fsdp = %d divides the other", wish.ep,
                     others.items[0].tensor * others.items[0].shards);
    } else {
        error_record(cause, ERROR_INPUT,
                     "fsdp=%" PRId64 " does not divide the %" PRId64
                     " ranks that hold the same weights",
                     wish.fsdp, ranks / (max64(wish.tp, 1) * max64(wish.pp, 1)));
    }
    array_free(&others);
}

static bool refuse(const Job *job, int32_t ranks, Wish wish, Error *error) {
    Error cause = {0};
    find_cause(job, ranks, wish, &cause);
    Buffer choices = {0};
    describe_choices(job, ranks, &choices);
    error_record(error, ERROR_INPUT,
                 "%s. These layouts divide the model and %d ranks, each with auto, true, false or "
                 "a divisor of %d / (tp × pp) as fsdp:%s",
                 cause.message, ranks, ranks, choices.bytes);
    buffer_free(&choices);
    return false;
}

static int64_t least_common_multiple(int64_t a, int64_t b) {
    return a / greatest_common_divisor(a, b) * b;
}

static bool refuse_alone(Wish wish, Error *error) {
    const struct {
        const char *key;
        int64_t size;
    } sizes[] = {
        {"fsdp", wish.fsdp}, {"tp", wish.tp}, {"pp", wish.pp}, {"cp", wish.cp}, {"ep", wish.ep}};
    Buffer given = {0};
    for (int index = 0; index < COUNT_OF(sizes); index++) {
        if (sizes[index].size > 1) {
            buffer_format(&given, " %s=%" PRId64, sizes[index].key, sizes[index].size);
        }
    }
    int64_t holders = least_common_multiple(max64(wish.fsdp, 1), max64(wish.cp, 1));
    int64_t least =
        max64(wish.pp, 1) * least_common_multiple(max64(wish.tp, 1) * holders, max64(wish.ep, 1));
    error_record(error, ERROR_INPUT,
                 "the layout%s needs %" PRId64 " ranks, and there is one: give devices=%" PRId64
                 ", or start them with mpirun or srun; for one rank, set those keys to auto",
                 buffer_string(&given), least, least);
    buffer_free(&given);
    return false;
}

bool layouts_list(const Job *job, int32_t ranks, Layouts *layouts, Error *error) {
    const Recipe *recipe = job->recipe;
    *layouts = (Layouts){0};
    if (!stages_check(job, error) || !check_experts(job, recipe->ep, error)) {
        return false;
    }
    int64_t stages = recipe->stage_layers.count;
    Wish wish = {recipe->fsdp, recipe->tp, stages > 0 ? stages : recipe->pp, recipe->cp,
                 recipe->ep};
    *layouts = list_wished(job, ranks, wish);
    if (layouts->count > 0) {
        return true;
    }
    return ranks == 1 ? refuse_alone(wish, error) : refuse(job, ranks, wish, error);
}

static bool is_same_size(int32_t a, int32_t b) {
    return max64(a, 1) == max64(b, 1);
}

bool layouts_are_alike(const Mesh *a, const Mesh *b) {
    return is_same_size(a->tensor, b->tensor) && is_same_size(a->context, b->context) &&
           is_same_size(a->data, b->data) && is_same_size(a->stages, b->stages) &&
           is_same_size(a->shards, b->shards) && is_same_size(a->experts, b->experts);
}

bool layouts_include(const Job *job, int32_t ranks, const Mesh *mesh) {
    Layouts layouts;
    layouts_list(job, ranks, &layouts, &(Error){0});
    bool is_listed = false;
    for (int64_t index = 0; index < layouts.count; index++) {
        is_listed |= layouts_are_alike(&layouts.items[index], mesh);
    }
    array_free(&layouts);
    return is_listed;
}

// --- As keys ---

int64_t layout_fsdp(const Mesh *mesh) {
    int32_t shards = mesh_size(mesh, MESH_SHARD);
    return shards > 1 && mesh_size(mesh, MESH_REPLICA) == 1 ? RECIPE_ALL : shards;
}

void layout_resolve(const Mesh *mesh, Recipe *recipe) {
    recipe->fsdp = layout_fsdp(mesh);
    recipe->tp = mesh_size(mesh, MESH_TENSOR);
    recipe->pp = mesh_size(mesh, MESH_STAGE);
    recipe->cp = mesh_size(mesh, MESH_CONTEXT);
    recipe->ep = mesh_size(mesh, MESH_EXPERT);
}

void layout_format(const Mesh *mesh, Buffer *text) {
    Recipe keys = {0};
    layout_resolve(mesh, &keys);
    buffer_append_string(text, "fsdp=");
    recipe_key_format(recipe_key_find("fsdp"), &keys, text);
    buffer_format(text, " tp=%" PRId64 " pp=%" PRId64 " cp=%" PRId64, keys.tp, keys.pp, keys.cp);
    if (mesh->experts > 0) {
        buffer_format(text, " ep=%" PRId64, keys.ep);
    }
}
