/* A small libnvidia-ml.so.1 for the simulated machine in the folder $SIMULATED_MACHINE.
 *
 * It reads the same files as the simulated nvidia-smi, and these of its own, N being an index:
 *   nvml/error-N      the status with which that GPU's handle is refused
 *   nvml/action-N     its recovery action
 *   nvml/mig-N        MIG mode; a line for each instance: uuid, GPU instance id, total, used
 *   nvml/old-driver   the newer calls do not exist
 *   nvml/hang         calls wait until this is gone
 */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, NO_FUNCTION = 13 };
enum { MIB = 1 << 20, RESERVED = 400, SLOTS = 7, MOST = 64 };
typedef unsigned long long u64;
typedef long Handle; /* 100 * (index + 1), plus 1 + slot for an instance */
typedef struct { char uuid[96], mode[32]; unsigned instance; u64 total, used; } Device;
typedef struct { unsigned pid; u64 memory; unsigned instance, compute_instance; } Process;
typedef struct { char on[96], name[256]; Process process; } Listed;
typedef struct { unsigned id, scope; long long time, latency; unsigned type, status; u64 value; } Field;

static const char *path(const char *format, long index) {
    static char whole[4096];
    int length = sprintf(whole, "%s/", getenv("SIMULATED_MACHINE"));
    sprintf(whole + length, format, index);
    return whole;
}

static int exists(const char *format, long index) { return !access(path(format, index), F_OK); }
static long index_of(Handle handle) { return handle / 100 - 1; }

static int number(const char *format, long index) {
    int value = 0;
    FILE *file = fopen(path(format, index), "r");
    if (file) fscanf(file, "%d", &value), fclose(file);
    return value;
}

static int load(Handle handle, Device *d) {
    int found = 0, slot = handle % 100;
    FILE *file = fopen(path(slot ? "nvml/mig-%ld" : "gpus/%ld", index_of(handle)), "r");
    if (!file) return 0;
    if (!slot) found = fscanf(file, "%s %llu %llu %s", d->uuid, &d->total, &d->used, d->mode);
    while (slot--) found = fscanf(file, "%s %u %llu %llu", d->uuid, &d->instance, &d->total, &d->used);
    fclose(file);
    return found == 4;
}

static unsigned list(Listed *all) {
    unsigned count = 0;
    glob_t files;
    if (glob(path("processes/*", 0), 0, NULL, &files)) return 0;
    for (size_t i = 0; i < files.gl_pathc && count < MOST; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        Listed *l = &all[count];
        if (!file) continue;
        count += 4 == fscanf(file, "%s %u %llu %*s %[^\n]", l->on, &l->process.pid,
                             &l->process.memory, l->name);
        l->process.memory *= MIB;
        fclose(file);
    }
    globfree(&files);
    return count;
}

int nvmlInitWithFlags(unsigned flags) {
    printf("a banner on standard output"), fflush(stdout);
    return exists("failure", 0) ? NO_DRIVER : OK;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    while (exists("nvml/hang", 0)) usleep(10000);
    for (*count = 0; exists("gpus/%ld", *count);) ++*count;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle *handle) {
    *handle = 100 * (index + 1);
    return number("nvml/error-%ld", index);
}

int nvmlDeviceGetUUID(Handle handle, char *uuid, unsigned size) {
    Device d;
    return load(handle, &d) ? strcpy(uuid, d.uuid), OK : NOT_FOUND;
}

int nvmlDeviceGetName(Handle handle, char *name, unsigned size) {
    return strcpy(name, handle % 100 ? "Simulated GPU MIG" : "Simulated GPU"), OK;
}

int nvmlDeviceGetComputeRunningProcesses_v2(Handle handle, unsigned *count, Process *out) {
    Device d;
    Listed all[MOST];
    unsigned room = *count, listed = list(all);
    load(handle, &d);
    *count = 0;
    for (unsigned i = 0; i < listed; i++)
        if (!strcmp(all[i].on, d.uuid) && ++*count <= room) out[*count - 1] = all[i].process;
    return *count > room ? TOO_SMALL : OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Handle handle, unsigned *count, Process *out) {
    if (exists("nvml/old-driver", 0)) return NO_FUNCTION;
    return nvmlDeviceGetComputeRunningProcesses_v2(handle, count, out);
}

int nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size) {
    Listed all[MOST];
    for (unsigned i = list(all); i--;)
        if (all[i].process.pid == pid) return strcpy(name, all[i].name), OK;
    return NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(Handle handle, struct { u64 total, free, used; } *memory) {
    Device d;
    Process processes[MOST];
    unsigned count = MOST;
    load(handle, &d);
    nvmlDeviceGetComputeRunningProcesses_v2(handle, &count, processes);
    memory->total = d.total * MIB;
    memory->used = (d.used + RESERVED) * MIB;
    while (count--) memory->used += processes[count].memory;
    memory->free = memory->total - memory->used;
    return OK;
}

int nvmlDeviceGetMemoryInfo_v2(Handle handle,
                               struct { unsigned version; u64 total, reserved, free, used; } *memory) {
    u64 old[3];
    if (exists("nvml/old-driver", 0)) return NO_FUNCTION;
    nvmlDeviceGetMemoryInfo(handle, (void *)old);
    memory->total = old[0], memory->free = old[1], memory->reserved = (u64)RESERVED * MIB;
    memory->used = old[2] - memory->reserved;
    return OK;
}

int nvmlDeviceGetUtilizationRates(Handle handle, unsigned rates[2]) {
    rates[0] = rates[1] = 0;
    return exists("nvml/mig-%ld", index_of(handle)) ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetComputeMode(Handle handle, unsigned *mode) {
    Device d;
    load(handle, &d);
    *mode = !strcmp(d.mode, "Prohibited") ? 2 : !strcmp(d.mode, "Exclusive_Process") ? 3 : 0;
    return OK;
}

int nvmlDeviceGetFieldValues(Handle handle, int count, Field *field) {
    field->status = field->id == 230 ? OK : NOT_SUPPORTED;
    field->value = number("nvml/action-%ld", index_of(handle));
    return OK;
}

int nvmlDeviceGetMigMode(Handle handle, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return exists("nvml/mig-%ld", index_of(handle)) ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(Handle handle, unsigned *count) { return *count = SLOTS, OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Handle handle, unsigned slot, Handle *instance) {
    Device d;
    return load(*instance = handle + 1 + slot, &d) ? OK : NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(Handle handle, unsigned *id) {
    Device d;
    return load(handle, &d) ? *id = d.instance, OK : NOT_FOUND;
}
