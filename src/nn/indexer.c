#include "nn/indexer.h"

#include <math.h>

#include "base/integer.h"
#include "graph/listed.h"
#include "nn/auxiliary.h"
#include "nn/history.h"
#include "nn/linear.h"
#include "nn/softmax.h"

// Finite, so that a token with no key yet has a softmax too.
#define MASKED_SCORE (-1e30)
#define LEAST_SHARE 1e-30

static bool wants_loss(const Network *network) {
    return network->auxiliary != NULL && network->auxiliary->wants_indexer_loss;
}

Network nn_indexer_network(const Network *network) {
    Network own = *network;
    own.learning = wants_loss(network) ? LEARNS_BY_GRADIENT : LEARNS_NOTHING;
    return own;
}

Value nn_indexer_coefficients(const Network *network, const char *name, Value x,
                              IndexerOptions options) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    double scale = 1 / sqrt((double)(options.heads * options.head_size));
    Value coefficients = graph_scale(graph, nn_scores(network, "weight", x, options.heads), scale);
    graph_leave(graph, outer);
    return coefficients;
}

Value nn_index(const Network *network, Indexer indexer, int64_t chosen) {
    Search search = {
        .query = indexer.query,
        .table = nn_history(network, "keys", indexer.keys),
        .coefficients = indexer.coefficients,
        .positions = network->positions,
        .starts = nn_history_starts(network),
        .pages = network->cache.pages,
        .page_size = network->cache.page_size,
        .step = indexer.step,
        .longest = network->longest,
    };
    int64_t count = max64(min64(chosen, network->longest / indexer.step), 1);
    return nn_history_rows(network, graph_search(network->graph, search, count));
}

void nn_indexer_loss(const Network *network, Indexer indexer, Value rows, Value attention,
                     Value keys) {
    if (!wants_loss(network)) {
        return;
    }
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "indexer_loss");
    Value shares = graph_attended_shares(graph, attention, keys);
    Value total = graph_at_least(graph, graph_reduce(graph, OP_SUM, shares, -1), LEAST_SHARE);
    Value wanted = graph_divide(graph, shares, total);
    Value log_wanted = graph_unary(graph, OP_LOG, graph_at_least(graph, wanted, LEAST_SHARE));

    Listing listing = {indexer.query, indexer.keys, rows};
    Value scores = graph_listed_scores(graph, listing, indexer.coefficients);
    Value masked = graph_constant_like(graph, scores, MASKED_SCORE);
    scores = graph_select(graph, graph_is_below(graph, rows, 0), masked, scores);
    Value terms = graph_multiply(graph, wanted,
                                 graph_subtract(graph, log_wanted, nn_log_softmax(graph, scores)));
    Value loss = graph_total(graph, graph_reduce(graph, OP_SUM, terms, -1));
    auxiliary_add(graph, &network->auxiliary->indexer_loss, loss);
    graph_leave(graph, outer);
}
