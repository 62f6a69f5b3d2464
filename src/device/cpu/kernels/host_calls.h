// What a custom kernel asks of the program that runs it. Both sides compile this, so it includes no
// header.

typedef struct {
    const char *data;
    long long strides[3]; // in elements
} DotFactor;

// A row that an access reached last, and how far that was from the one before. At first it holds
// anything, which does no harm to a prefetch.
typedef struct __attribute__((may_alias)) {
    unsigned long long address;
    unsigned long long distance;
} Trail;

// The rows that an access is expected to reach next.
typedef struct {
    const Trail *trails;
    long long rows;
    long long row_bytes;
} Stream;

// sums [batch, m, n] += a [batch, m, k] × b [batch, k, n]. The sums are dense.
typedef struct {
    char *sums;
    DotFactor a;
    DotFactor b;
    long long batch;
    long long m;
    long long k;
    long long n;
    int dtype;             // a DType
    int precision;         // a TilePrecision
    char *room;            // cpu_dot_room() bytes
    const Stream *streams; // to prefetch meanwhile
    int stream_count;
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
