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

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
enum { MAX_SLICES = 7, GRAPHICS = 0, TOP_CLOCK = 1410, MEMORY_CLOCK = 1215 };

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

/* A dial is the file $NVML_STAND_IN.NAME followed by the card's minor number. Returns its path. */
static const char *dial(handle device, const char *name)
{
    static char path[512];
    snprintf(path, sizeof path, "%s.%s%u", getenv("NVML_STAND_IN"), name, card_of(device).minor);
    return path;
}

static int get(handle device, const char *name, unsigned *value)
{
    FILE *file = fopen(dial(device, name), "r");
    int count = file ? fscanf(file, "%u", value) : 0;
    if (file)
        fclose(file);
    return count == 1 ? SUCCESS : NOT_SUPPORTED;
}

/* While the dial `refuse` exists it fails, and while `stall` does it does not return from a write that it has made. */
static int set(handle device, const char *name, unsigned value)
{
    char draft[520];
    if (!access(dial(device, "refuse"), F_OK))
        return NO_PERMISSION;
    snprintf(draft, sizeof draft, "%s.new", dial(device, name));
    FILE *file = fopen(draft, "w");
    fprintf(file, "%u\n", value);
    fclose(file);
    rename(draft, dial(device, name));
    while (!access(dial(device, "stall"), F_OK))
        usleep(10000);
    return SUCCESS;
}

int nvmlDeviceGetPowerManagementLimit(handle device, unsigned *milliwatts) { return get(device, "limit", milliwatts); }
int nvmlDeviceSetPowerManagementLimit(handle device, unsigned milliwatts) { return set(device, "limit", milliwatts); }

/* The graphics clock goes in steps of 15 MHz. The dial `boost` is 0 while application clocks are set. */
int nvmlDeviceGetDefaultApplicationsClock(handle device, unsigned kind, unsigned *megahertz)
{
    (void)device;
    *megahertz = kind == GRAPHICS ? TOP_CLOCK : MEMORY_CLOCK;
    return SUCCESS;
}

int nvmlDeviceGetApplicationsClock(handle device, unsigned kind, unsigned *megahertz)
{
    return kind == GRAPHICS ? get(device, "clock", megahertz) : nvmlDeviceGetDefaultApplicationsClock(device, kind, megahertz);
}

int nvmlDeviceGetSupportedGraphicsClocks(handle device, unsigned memory, unsigned *count, unsigned *clocks)
{
    (void)device;
    for (*count = 0; *count < 60; ++*count)
        clocks[*count] = TOP_CLOCK - 15 * *count;
    return memory == MEMORY_CLOCK ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceSetApplicationsClocks(handle device, unsigned memory, unsigned graphics)
{
    if (memory != MEMORY_CLOCK || graphics % 15)
        return INVALID_ARGUMENT;
    set(device, "boost", 0);
    return set(device, "clock", graphics);
}

int nvmlDeviceResetApplicationsClocks(handle device)
{
    set(device, "boost", 1);
    return set(device, "clock", TOP_CLOCK);
}
