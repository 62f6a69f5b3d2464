#include "tools/environment.h"

#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "tools/user_file.h"

struct Environment {
    const char *name;
    UserFile *file;
    json_object *columns; // that `reset` needs; only ever read
};

struct Instance {
    Environment *environment;
    RpcPeer *peer; // has the object, and so is borrowed for as long as that lives
    long long id;
};

Environment *environment_open(const char *name, const Reporter *reporter, Error *error) {
    const char *class_name = user_file_member(name);
    if (class_name == NULL) {
        error_record(error, ERROR_INPUT, "environment %s: expected FILE.py:Class", name);
        return NULL;
    }
    Environment *environment = NEW(Environment);
    environment->name = name;
    environment->file = user_file_open(name, reporter);
    environment->columns = user_file_inspect(environment->file, "columns", class_name, error);
    if (environment->columns == NULL) {
        error_add_context(error, "environment %s", name);
        environment_close(environment);
        return NULL;
    }
    return environment;
}

void environment_close(Environment *environment) {
    if (environment != NULL) {
        user_file_close(environment->file);
        json_object_put(environment->columns);
        free(environment);
    }
}

bool environment_check_row(const Environment *environment, json_object *row, Error *error) {
    for (int64_t index = 0; index < json_count(environment->columns); index++) {
        const char *column = json_object_get_string(json_item(environment->columns, index));
        if (!json_object_object_get_ex(row, column, NULL)) {
            return error_set(error, ERROR_INPUT,
                             "environment %s: reset takes \"%s\", and the row has no such column",
                             environment->name, column);
        }
    }
    return true;
}

// The start of a request's parameters, to which members may be added.
static Buffer address(const Instance *instance) {
    Buffer parameters = {0};
    buffer_format(&parameters, "{\"instance\":%lld", instance->id);
    return parameters;
}

// These two close the parameters, and free them.
static void notify(Instance *instance, const char *method, Buffer *parameters) {
    buffer_append_byte(parameters, '}');
    rpc_notify(instance->peer, method, parameters->bytes);
    buffer_free(parameters);
}

static json_object *ask(Instance *instance, const char *method, Buffer *parameters, CallLimit limit,
                        Error *error) {
    Environment *environment = instance->environment;
    buffer_append_byte(parameters, '}');
    json_object *result = NULL;
    if (user_file_ask(environment->file, instance->peer, method, parameters->bytes, limit, &result,
                      error) != RPC_ANSWERED) {
        error_add_context(error, "environment %s: %s", environment->name, method);
    }
    buffer_free(parameters);
    return result;
}

// Takes the result over.
static bool observe(json_object *result, Observation *observation) {
    if (result == NULL) {
        return false;
    }
    json_object *text = json_member(result, "text");
    buffer_truncate(&observation->text, 0);
    utf8_append_cleaned(&observation->text, json_object_get_string(text),
                        json_object_get_string_len(text));
    observation->is_done = json_object_get_boolean(json_member(result, "done"));
    json_object_put(result);
    return true;
}

static Instance *create_instance(Environment *environment, const atomic_int *stop, Error *error) {
    RpcPeer *peer = keeper_borrow(environment->file->keeper, stop, error);
    if (peer == NULL) {
        error_add_context(error, "environment %s", environment->name);
        return NULL;
    }
    Instance *instance = NEW(Instance);
    *instance = (Instance){environment, peer, environment->file->tickets++};
    const char *class_name = user_file_member(environment->name);
    Buffer parameters = address(instance);
    rpc_append_text(&parameters, "name", class_name, (int64_t)strlen(class_name));
    notify(instance, "create", &parameters);
    return instance;
}

Instance *instance_start(Environment *environment, const char *row, CallLimit limit,
                         Observation *opening, Error *error) {
    json_object *columns = NULL; // parsed, since the text may have line breaks
    if (!json_parse(row, (int64_t)strlen(row), 1, &columns, error)) {
        return NULL;
    }
    Instance *instance = create_instance(environment, limit.stop, error);
    if (instance != NULL) {
        Buffer parameters = address(instance);
        buffer_format(&parameters, ",\"row\":%s", json_compact(columns));
        if (!observe(ask(instance, "reset", &parameters, limit, error), opening)) {
            instance_free(instance);
            instance = NULL;
        }
    }
    json_object_put(columns);
    return instance;
}

bool instance_step(Instance *instance, const char *action, int64_t size, CallLimit limit,
                   Observation *observation, Error *error) {
    Buffer parameters = address(instance);
    rpc_append_text(&parameters, "action", action, size);
    return observe(ask(instance, "step", &parameters, limit, error), observation);
}

bool instance_reward(Instance *instance, CallLimit limit, double *reward, Error *error) {
    Buffer parameters = address(instance);
    json_object *result = ask(instance, "reward", &parameters, limit, error);
    if (result == NULL) {
        return false;
    }
    *reward = json_object_get_double(result);
    json_object_put(result);
    return true;
}

void instance_free(Instance *instance) {
    if (instance != NULL) {
        Buffer parameters = address(instance);
        notify(instance, "free", &parameters);
        keeper_return(instance->environment->file->keeper, instance->peer);
        free(instance);
    }
}
