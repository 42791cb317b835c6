/* What bindgen reads: Slurm's public headers, and the macros that it cannot evaluate as typed constants. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>
#include <slurm/slurmdb.h>
#include <slurm/spank.h>

static const uint64_t RATIO_NO_VAL64 = NO_VAL64;
static const uint64_t RATIO_MEM_PER_CPU = MEM_PER_CPU;
