// A program's threads, as fibers. A warp runs as far as it can before the next one starts, upward
// in even programs and downward in odd ones, so a missing barrier gives wrong numbers.
#include <ucontext.h>

extern "C" {
void *malloc(unsigned long);
void free(void *);
int dprintf(int, const char *, ...);
[[noreturn]] void abort();
}

constexpr int WARP = 32;
constexpr int MOST_THREADS = 1024;
constexpr long STACK_BYTES = 1 << 20;

struct Meeting {
    int arrived;
    int round;
};

static struct { u32 x; } threadIdx, blockIdx;

static struct {
    int threads;
    ucontext_t scheduler;
    ucontext_t fibers[MOST_THREADS];
    bool is_done[MOST_THREADS];
    Meeting *awaited[MOST_THREADS];
    int awaited_round[MOST_THREADS];
    Meeting whole;
    Meeting warps[MOST_THREADS / WARP];
    Words offers[2][MOST_THREADS];
} program;

static void require(bool condition, const char *what) {
    if (!condition) {
        dprintf(2, "simulated GPU: %s, in program %u, thread %u\n", what, blockIdx.x, threadIdx.x);
        abort();
    }
}

static void meet(Meeting &meeting, int members) {
    program.awaited[threadIdx.x] = &meeting;
    program.awaited_round[threadIdx.x] = meeting.round;
    if (++meeting.arrived == members) {
        meeting = {0, meeting.round + 1};
    }
    swapcontext(&program.fibers[threadIdx.x], &program.scheduler);
}

static void barrier() {
    meet(program.whole, program.threads);
}

// What each lane of this warp offers.
static const Words *share_in_warp(Words offer) {
    Meeting &warp = program.warps[threadIdx.x / WARP];
    Words *offers = program.offers[warp.round % 2];
    offers[threadIdx.x] = offer;
    meet(warp, WARP);
    return offers + threadIdx.x / WARP * WARP;
}

static bool resume(int thread) {
    Meeting *awaited = program.awaited[thread];
    if (program.is_done[thread] || (awaited && awaited->round == program.awaited_round[thread])) {
        return false;
    }
    threadIdx.x = thread;
    swapcontext(&program.scheduler, &program.fibers[thread]);
    return true;
}

static bool run_warp(int warp) {
    bool has_run = false;
    for (bool goes_on = true; goes_on; has_run |= goes_on) {
        goes_on = false;
        for (int lane = 0; lane < WARP; lane++) {
            goes_on |= resume(warp * WARP + lane);
        }
    }
    return has_run;
}

static void run_program(void (*body)(), char *stacks) {
    for (int thread = 0; thread < program.threads; thread++) {
        ucontext_t &fiber = program.fibers[thread];
        getcontext(&fiber);
        fiber.uc_stack = {stacks + thread * STACK_BYTES, 0, STACK_BYTES};
        fiber.uc_link = &program.scheduler;
        makecontext(&fiber, body, 0);
        program.is_done[thread] = false;
        program.awaited[thread] = nullptr;
    }
    int warps = program.threads / WARP;
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (int turn = 0; turn < warps; turn++) {
            goes_on |= run_warp(blockIdx.x % 2 ? warps - 1 - turn : turn);
        }
    }
    for (int thread = 0; thread < program.threads; thread++) {
        require(program.is_done[thread], "a barrier is never passed");
    }
}
