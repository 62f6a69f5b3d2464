// What a custom kernel asks of the program that runs it. Both sides compile this, so it includes no
// header.

typedef struct {
    const char *data;
    long long strides[3]; // in elements
} DotFactor;

// sums [batch, m, n] += a [batch, m, k] × b [batch, k, n]. The sums are dense.
typedef struct {
    char *sums;
    DotFactor a;
    DotFactor b;
    long long batch;
    long long m;
    long long k;
    long long n;
    int dtype;     // a DType
    int precision; // a TilePrecision
    char *room;    // cpu_dot_room() bytes
} DotCall;

// Each pointer is to `count` lanes. Those of `values` become what was in memory.
typedef struct {
    int atomic; // a TileAtomic
    int dtype;  // the memory's DType
    int count;
    const long long *addresses;
    const int *mask;
    void *values;
    const void *expected;
} AtomicCall;

typedef struct {
    const void *engine;
    void (*dot)(const void *engine, const DotCall *call);
    void (*atomic)(const AtomicCall *call);
} HostCalls;

// The arguments of a custom kernel's `tile_kernel`.
enum {
    ENTRY_ARGUMENTS, // the user's
    ENTRY_SCRATCH,
    ENTRY_HOST,
    ENTRY_COUNT,
};
