/* What bindgen reads: Slurm's public headers, and the macros that it cannot evaluate as typed constants. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>
#include <slurm/slurmdb.h>
#include <slurm/spank.h>

static const uint64_t RATIO_NO_VAL64 = NO_VAL64;
static const uint64_t RATIO_MEM_PER_CPU = MEM_PER_CPU;
static const uint32_t RATIO_JOB_REQUEUE = JOB_REQUEUE;
static const uint32_t RATIO_JOB_RESIZING = JOB_RESIZING;
static const uint32_t RATIO_ANY_SCHEDULER = SLURMDB_JOB_FLAG_NOTSET;
static const uint32_t RATIO_NO_STEPS = JOBCOND_FLAG_NO_STEP;
static const uint32_t RATIO_EVERY_ROW_AS_STORED =
	JOBCOND_FLAG_DUP | JOBCOND_FLAG_NO_TRUNC | JOBCOND_FLAG_NO_WHOLE_HETJOB;
static const uint32_t RATIO_SHOW_ALL = SHOW_ALL;
static const uint64_t RATIO_DEFAULT_PARTITION = PART_FLAG_DEFAULT;
static const uint64_t RATIO_CLOSED_PARTITION = PART_FLAG_ROOT_ONLY | PART_FLAG_REQ_RESV;
static const uint64_t RATIO_POWER_SAVING_NODE =
	NODE_STATE_POWERING_DOWN | NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_UP;
static const uint64_t RATIO_UNUSABLE_NODE = NODE_STATE_DRAIN | NODE_STATE_FAIL;
