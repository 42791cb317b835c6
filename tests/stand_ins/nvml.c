/* A library with NVML's ABI. The file that $NVML_STAND_IN names has a line for each card, in bus order:
 *
 *     MINOR WATTS BEHAVIOUR [MIG SLICE SIZES...]
 *
 * BEHAVIOUR is counter, power (no counter), none (neither), lost, hang or crash. The file is read at
 * every call. A counter is its watts times the time since boot, so it outlives the process, as a driver's does.
 * A line may end in `use PERCENT MEGABYTES`; a card without that tells neither. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
enum { MAX_SLICES = 7 };

struct card { unsigned minor; double watts; char behaviour[16]; unsigned slices[MAX_SLICES], has_use, percent, megabytes; };
struct memory { unsigned version; unsigned long long total, reserved, free, used; };
struct attributes { unsigned engines[6], gpu_slices, compute_slices; unsigned long long memory_mb; };

/* A handle holds the card's index in its low byte and a slice's above it, both counted from 1. */
typedef uintptr_t handle;

/* Returns the number of cards, or -1. */
static int load(handle device, struct card *wanted)
{
    const char *path = getenv("NVML_STAND_IN");
    FILE *file = path ? fopen(path, "r") : NULL;
    char line[256];
    int count = 0;
    if (!file)
        return -1;
    while (fgets(line, sizeof line, file)) {
        struct card card = {0};
        unsigned *s = card.slices;
        sscanf(line, "%u %lf %15s %u %u %u %u %u %u %u", &card.minor, &card.watts, card.behaviour,
               s, s + 1, s + 2, s + 3, s + 4, s + 5, s + 6);
        const char *use = strstr(line, " use ");
        card.has_use = use && sscanf(use, " use %u %u", &card.percent, &card.megabytes) == 2;
        if ((handle)++count == (device & 0xff))
            *wanted = card;
    }
    fclose(file);
    return count;
}

static struct card card_of(handle device)
{
    struct card card = {0};
    load(device, &card);
    return card;
}

static int behave(const struct card *card)
{
    if (!strcmp(card->behaviour, "crash"))
        raise(SIGKILL);
    while (!strcmp(card->behaviour, "hang"))
        pause();
    if (!strcmp(card->behaviour, "lost"))
        return GPU_IS_LOST;
    return strcmp(card->behaviour, "none") ? SUCCESS : NOT_SUPPORTED;
}

int nvmlInit_v2(void) { return load(0, NULL) < 0 ? DRIVER_NOT_LOADED : SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = load(0, NULL); return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device) { *device = index + 1; return SUCCESS; }
int nvmlDeviceGetMinorNumber(handle device, unsigned *minor) { *minor = card_of(device).minor; return SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) { (void)device; *count = MAX_SLICES; return SUCCESS; }

int nvmlDeviceGetUUID(handle device, char *uuid, unsigned length)
{
    snprintf(uuid, length, "%s-%08x-0000-0000-0000-000000000000", device >> 8 ? "MIG" : "GPU", (unsigned)device);
    return SUCCESS;
}

int nvmlDeviceGetPowerUsage(handle device, unsigned *milliwatts)
{
    struct card card = card_of(device);
    *milliwatts = card.watts * 1e3 + 0.5;
    return behave(&card);
}

int nvmlDeviceGetTotalEnergyConsumption(handle device, unsigned long long *millijoules)
{
    struct card card = card_of(device);
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    *millijoules = card.watts * (now.tv_sec * 1e3 + now.tv_nsec / 1e6);
    return strcmp(card.behaviour, "power") ? behave(&card) : NOT_SUPPORTED;
}

int nvmlDeviceGetUtilizationRates(handle device, unsigned rates[2])
{
    struct card card = card_of(device);
    rates[0] = card.percent;
    rates[1] = 0;
    return card.has_use && !card.slices[0] ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory *memory)
{
    struct card card = card_of(device);
    memory->used = (unsigned long long)card.megabytes << 20;
    return card.has_use ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending)
{
    *current = *pending = card_of(device).slices[0] > 0;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *slice)
{
    *slice = device | (index + 1) << 8;
    return index < MAX_SLICES && card_of(device).slices[index] ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetAttributes_v2(handle slice, struct attributes *attributes)
{
    unsigned size = card_of(slice).slices[(slice >> 8) - 1];
    *attributes = (struct attributes){.gpu_slices = size, .compute_slices = size};
    return SUCCESS;
}
