/*
 * A job_submit plugin that times its neighbours inside slurmctld. It is listed under three linked
 * names, before, between and after two others, and appends their nanoseconds to TIMES_FILE.
 */
#include <slurm/slurm.h>
#include <stdio.h>
#include <time.h>

const char plugin_name[] = "stopwatch";
const char plugin_type[] = "job_submit/stopwatch";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

int job_submit(void)
{
	static __thread long marks[3];
	static __thread int calls;
	struct timespec now;
	FILE *times;

	clock_gettime(CLOCK_MONOTONIC, &now);
	marks[calls++ % 3] = now.tv_sec * 1000000000L + now.tv_nsec;
	if (calls % 3 == 0 && (times = fopen(TIMES_FILE, "ae"))) {
		fprintf(times, "%ld %ld\n", marks[1] - marks[0], marks[2] - marks[1]);
		fclose(times);
	}
	return 0;
}

int job_modify(void)
{
	return 0;
}
