/* The peer: one slurmdb_job_modify and one commit for each job, from the first id given, for three seconds. */
#include <slurm/slurm.h>
#include <slurm/slurmdb.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	slurm_init(NULL);
	void *connection = slurmdb_connection_get(NULL);
	slurm_selected_step_t job = { .array_task_id = NO_VAL, .het_job_offset = NO_VAL };
	job.step_id.step_id = job.step_id.step_het_comp = NO_VAL;
	slurmdb_job_cond_t which = { .db_flags = SLURMDB_JOB_FLAG_NOTSET };
	slurm_list_append(which.step_list = slurm_list_create(NULL), &job);
	slurm_list_append(which.cluster_list = slurm_list_create(NULL), "trial");
	slurmdb_job_rec_t change = { .derived_ec = NO_VAL };
	change.system_comment = "cr=1.837 ra=0.98 cf=1 a=1 eerc=1.8 unit=run j=2000 box=node src=metered rule=activity v=1";

	time_t start = time(NULL);
	for (int id = atoi(argv[1]); id < atoi(argv[2]) && time(NULL) - start <= 3; id++) {
		job.step_id.job_id = id;
		void *changed = slurmdb_job_modify(connection, &which, &change);
		if (!changed || slurmdb_connection_commit(connection, true))
			return 1;
		slurm_list_destroy(changed);
	}
	return 0;
}
