// The twin of the product's custom_dots.cuh, after the PTX manual's account of each instruction.
// What is asynchronous happens as late as it may, and a copy spoils its target as early as it may.

constexpr int POISON = 0xFF; // a NaN in every float type

// A thread's work that has been started, in groups.
template <typename Work> struct Queue {
    static constexpr int CAPACITY = 1024;
    Work works[CAPACITY];
    long groups[CAPACITY];
    long first, end, open_group;

    void start(Work work) {
        require(end - first < CAPACITY, "too much is under way");
        groups[end % CAPACITY] = open_group;
        works[end++ % CAPACITY] = work;
    }

    void await(int pending) {
        while (first < end && groups[first % CAPACITY] < open_group - pending) {
            works[first++ % CAPACITY].finish();
        }
    }
};

struct Copy {
    u32 offset;
    int bytes;
    Words words;

    void finish() {
        __builtin_memcpy(shared + offset, &words, bytes);
    }
};

static Queue<Copy> copies[MOST_THREADS];

template <int BYTES> void start_copy(u32 offset, u64 address, bool mask) {
    require(offset % BYTES == 0, "a copy's target is not aligned");
    __builtin_memset(shared + offset, POISON, BYTES);
    copies[threadIdx.x].start({offset, BYTES, load_global<BYTES>(address, mask)});
}

#define end_copies() copies[threadIdx.x].open_group++
#define barrier_before_dots barrier

template <int PENDING> void await_copies() {
    copies[threadIdx.x].await(PENDING);
}

// --- Warps ---

enum Format {
    F16,
    BF16,
    TF32
};

static f32 decode_half(Format format, u32 bits) {
    return format == F16 ? decode_f16(bits) : decode_f32(bits << 16);
}

static u32 word_of(const Words &words, int index) {
    return (&words.x)[index];
}

template <int COUNT, bool TRANSPOSES> Words load_matrices(u32 offset) {
    require(offset % 16 == 0, "a matrix's row is not aligned");
    const Words *rows = share_in_warp({offset});
    int lane = threadIdx.x % WARP;
    u16 halves[8] = {};
    for (int half = 0; half < 2 * COUNT; half++) {
        int row = lane / 4;
        int column = lane % 4 * 2 + half % 2;
        const u16 *start = (u16 *)(shared + rows[half / 2 * 8 + (TRANSPOSES ? column : row)].x);
        halves[half] = start[TRANSPOSES ? row : column];
    }
    return *(Words *)halves;
}

// From a warp's fragments. A first factor has 16 lines, and a second one 8.
static f32 in_fragments(Format format, const Words *lanes, int lines, int line, int k) {
    int per_word = format == TF32 ? 1 : 2;
    const Words &holder = lanes[line % 8 * 4 + k / per_word % 4];
    u32 word = word_of(holder, k / per_word / 4 * (lines / 8) + line / 8);
    return format == TF32 ? decode_f32(word & ~0x1FFF) : decode_half(format, word >> k % 2 * 16);
}

template <Format FORMAT>
void mma(f32 &sum_0, f32 &sum_1, f32 &sum_2, f32 &sum_3, Words a, Words b) {
    Words firsts[WARP];
    __builtin_memcpy(firsts, share_in_warp(a), sizeof firsts);
    const Words *seconds = share_in_warp(b);
    f32 *sums[] = {&sum_0, &sum_1, &sum_2, &sum_3};
    int lane = threadIdx.x % WARP;
    for (int index = 0; index < 4; index++) {
        for (int k = 0; k < (FORMAT == TF32 ? 8 : 16); k++) {
            *sums[index] += in_fragments(FORMAT, firsts, 16, lane / 4 + index / 2 * 8, k) *
                            in_fragments(FORMAT, seconds, 8, lane % 4 * 2 + index % 2, k);
        }
    }
}

#define mma_f16 mma<F16>
#define mma_bf16 mma<BF16>
#define mma_f32 mma<TF32>

// --- Warpgroups ---

static f32 described(Format format, u64 descriptor, bool is_transposed, int line, int k) {
    u32 start = (descriptor & 0x3FFF) * 16;
    u32 leading = (descriptor >> 16 & 0x3FFF) * 16;
    u32 stride = (descriptor >> 32 & 0x3FFF) * 16;
    u32 row_bytes = 256 >> (descriptor >> 62);
    u32 offset = is_transposed ? 2 * line / row_bytes * leading + 2 * line % row_bytes +
                                     k / 8 * stride + k % 8 * row_bytes
                               : line / 8 * stride + line % 8 * row_bytes + 2 * k;
    u32 address = start + offset;
    return decode_half(format,
                       *(u16 *)(shared + (address ^ (address >> 7) % (row_bytes / 16) * 16)));
}

struct Product {
    Format format;
    f32 *sums;
    int count;
    bool is_transposed[2];
    u64 descriptors[2]; // the first is 0 if `rows` has this thread's two
    f32 rows[2][16];

    void finish() {
        int lane = threadIdx.x % WARP;
        for (int k = 0; k < 32 && descriptors[0] != 0; k++) {
            int row = threadIdx.x / WARP % 4 * 16 + k / 16 * 8 + lane / 4;
            rows[k / 16][k % 16] = described(format, descriptors[0], is_transposed[0], row, k % 16);
        }
        for (int index = 0; index < count; index++) {
            int column = index / 4 * 8 + lane % 4 * 2 + index % 2;
            for (int k = 0; k < 16; k++) {
                sums[index] += rows[index / 2 % 2][k] *
                               described(format, descriptors[1], is_transposed[1], column, k);
            }
        }
    }
};

static Queue<Product> products[MOST_THREADS];

static void set_first(Product &product, u64 descriptor) {
    product.descriptors[0] = descriptor;
}

static void set_first(Product &product, Words fragment) {
    const Words *lanes = share_in_warp(fragment);
    for (int k = 0; k < 32; k++) {
        int row = k / 16 * 8 + threadIdx.x % WARP / 4;
        product.rows[k / 16][k % 16] = in_fragments(product.format, lanes, 16, row, k % 16);
    }
}

#define DEFINE_WGMMA(name, format)                                                                 \
    template <int TRANSPOSES_A, int TRANSPOSES_B, int COUNT, typename First>                       \
    void name(f32(&sums)[COUNT], First a, u64 b) {                                                 \
        Product product = {format, sums, COUNT, {TRANSPOSES_A, TRANSPOSES_B}, {0, b}};             \
        set_first(product, a);                                                                     \
        products[threadIdx.x].start(product);                                                      \
    }

DEFINE_WGMMA(wgmma_f16, F16)
DEFINE_WGMMA(wgmma_bf16, BF16)

#define chunk_number(offset) ((offset) / 16)
#define begin_products()
#define end_products() products[threadIdx.x].open_group++
#define pin(registers)

template <int PENDING> void await_products() {
    products[threadIdx.x].await(PENDING);
}
