#include "tools/keeper.h"

#include "base/array.h"
#include "base/memory.h"
#include "base/wait.h"

typedef struct {
    RpcPeer *peer;
    int64_t borrowers;
} Loan;

struct Keeper {
    PeerStarter start;
    void *context;

    pthread_mutex_t lock; // of the rest, and taken before a peer's
    pthread_cond_t started;
    bool is_starting;
    RpcPeer *current;  // or NULL
    ARRAY(Loan) loans; // of that one, and of the retired
};

Keeper *keeper_create(PeerStarter start, void *context) {
    Keeper *keeper = NEW(Keeper);
    keeper->start = start;
    keeper->context = context;
    pthread_mutex_init(&keeper->lock, NULL);
    pthread_cond_init(&keeper->started, NULL);
    return keeper;
}

void keeper_free(Keeper *keeper) {
    if (keeper == NULL) {
        return;
    }
    for (int64_t index = 0; index < keeper->loans.count; index++) {
        rpc_close(keeper->loans.items[index].peer);
    }
    array_free(&keeper->loans);
    pthread_cond_destroy(&keeper->started);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper);
}

static Loan *find_loan(Keeper *keeper, const RpcPeer *peer) {
    Loan *loan = keeper->loans.items;
    while (loan->peer != peer) {
        loan++;
    }
    return loan;
}

static void forget_the_ended(Keeper *keeper) {
    int64_t kept = 0;
    for (int64_t index = 0; index < keeper->loans.count; index++) {
        Loan loan = keeper->loans.items[index];
        if (loan.borrowers == 0 && rpc_has_ended(loan.peer)) {
            rpc_close(loan.peer);
        } else {
            keeper->loans.items[kept++] = loan;
        }
    }
    keeper->loans.count = kept;
}

// The lock is let go meanwhile, since loading may take minutes.
static RpcPeer *start_another(Keeper *keeper, const atomic_int *stop, Error *error) {
    keeper->current = NULL;
    keeper->is_starting = true;
    forget_the_ended(keeper);
    pthread_mutex_unlock(&keeper->lock);
    RpcPeer *peer = keeper->start(keeper->context, stop, error);
    pthread_mutex_lock(&keeper->lock);
    if (peer != NULL) {
        array_push(&keeper->loans, (Loan){peer, 0});
    }
    keeper->current = peer;
    keeper->is_starting = false;
    pthread_cond_broadcast(&keeper->started);
    return peer;
}

static RpcPeer *await_current(Keeper *keeper, const atomic_int *stop, Error *error) {
    while (check_not_stopped(stop, error)) {
        if (!keeper->is_starting) {
            bool is_ready = keeper->current != NULL && !rpc_has_ended(keeper->current);
            return is_ready ? keeper->current : start_another(keeper, stop, error);
        }
        wait_for_signal(&keeper->started, &keeper->lock, SECONDS_TO_HEAR_A_STOP);
    }
    return NULL;
}

RpcPeer *keeper_borrow(Keeper *keeper, const atomic_int *stop, Error *error) {
    pthread_mutex_lock(&keeper->lock);
    RpcPeer *peer = await_current(keeper, stop, error);
    if (peer != NULL) {
        find_loan(keeper, peer)->borrowers++;
    }
    pthread_mutex_unlock(&keeper->lock);
    return peer;
}

void keeper_retire(Keeper *keeper, RpcPeer *peer) {
    pthread_mutex_lock(&keeper->lock);
    if (keeper->current == peer) {
        keeper->current = NULL;
    }
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_return(Keeper *keeper, RpcPeer *peer) {
    pthread_mutex_lock(&keeper->lock);
    if (--find_loan(keeper, peer)->borrowers == 0 && peer != keeper->current) {
        rpc_dismiss(peer);
    }
    pthread_mutex_unlock(&keeper->lock);
}
