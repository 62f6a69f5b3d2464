#include "data/residency.h"

#include <string.h>

#include "base/integer.h"

static bool is_same(Region a, Region b) {
    return a.owner == b.owner && a.number == b.number;
}

void residency_touch(Residency *residency, Region region) {
    Region carried = region;
    for (int place = 0; place < RESIDENT_REGIONS; place++) {
        Region displaced = residency->regions[place];
        residency->regions[place] = carried;
        if (is_same(displaced, region)) {
            return;
        }
        carried = displaced;
    }
    if (carried.owner != NULL) {
        carried.release(carried.owner, carried.number);
    }
}

void residency_forget(Residency *residency, const void *owner) {
    for (int place = 0; place < RESIDENT_REGIONS; place++) {
        if (residency->regions[place].owner == owner) {
            residency->regions[place] = (Region){0};
        }
    }
}

// Regions are aligned in the address space, as the pages that one fault brings in are.
static int64_t misalignment(const MappedFile *file) {
    return (int64_t)((uintptr_t)file->bytes % REGION_BYTES);
}

static void release_mapped(const void *owner, int64_t number) {
    const MappedFile *file = owner;
    int64_t start = max64(0, number * REGION_BYTES - misalignment(file));
    int64_t end = min64(file->size, (number + 1) * REGION_BYTES - misalignment(file));
    file_release_pages(file->bytes + start, end - start);
}

void residency_read(Residency *residency, const MappedFile *file, int64_t offset, int64_t size,
                    void *bytes) {
    for (int64_t done = 0; done < size;) {
        int64_t place = misalignment(file) + offset + done;
        int64_t part = min64(size - done, REGION_BYTES - place % REGION_BYTES);
        residency_touch(residency, (Region){file, place / REGION_BYTES, release_mapped});
        memcpy((char *)bytes + done, file->bytes + offset + done, (size_t)part);
        done += part;
    }
}
