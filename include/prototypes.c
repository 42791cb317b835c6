/*
 * Slurm's functions are looked up at run time, so the linker checks none of their types.
 * The compiler does it here: each line states the type that src/slurm relies on.
 */
#include "wrapper.h"

#define EXPECT(function, ...) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(&function), __VA_ARGS__), #function " has changed")

EXPECT(slurm_error, void (*)(const char *, ...));
EXPECT(slurm_info, void (*)(const char *, ...));
EXPECT(slurm_debug, void (*)(const char *, ...));
EXPECT(spank_context, spank_context_t (*)(void));
EXPECT(spank_get_item, spank_err_t (*)(spank_t, spank_item_t, ...));
EXPECT(spank_getenv, spank_err_t (*)(spank_t, const char *, char *, int));
EXPECT(spank_setenv, spank_err_t (*)(spank_t, const char *, const char *, int));
EXPECT(spank_unsetenv, spank_err_t (*)(spank_t, const char *));
EXPECT(spank_job_control_setenv, spank_err_t (*)(spank_t, const char *, const char *, int));
EXPECT(spank_option_register, spank_err_t (*)(spank_t, struct spank_option *));

/* libslurm, as the service calls it. The list types have had two names. */
typedef __typeof__(slurm_list_create(0)) list;
typedef __typeof__(slurm_list_iterator_create(0)) cursor;

EXPECT(slurm_init, void (*)(const char *));
EXPECT(slurm_list_create, list (*)(void (*)(void *)));
EXPECT(slurm_list_append, __typeof__(slurm_list_append(0, 0)) (*)(list, void *));
EXPECT(slurm_list_destroy, void (*)(list));
EXPECT(slurm_list_iterator_create, cursor (*)(list));
EXPECT(slurm_list_next, void *(*)(cursor));
EXPECT(slurm_list_iterator_destroy, void (*)(cursor));
EXPECT(slurm_strerror, __typeof__(slurm_strerror(0)) (*)(int));
EXPECT(slurmdb_connection_get, void *(*)(uint16_t *));
EXPECT(slurmdb_connection_commit, int (*)(void *, bool));
EXPECT(slurmdb_connection_close, int (*)(void **));
EXPECT(slurmdb_jobs_get, list (*)(void *, slurmdb_job_cond_t *));
EXPECT(slurmdb_job_modify, list (*)(void *, slurmdb_job_cond_t *, slurmdb_job_rec_t *));
EXPECT(slurmdb_users_get, list (*)(void *, slurmdb_user_cond_t *));
EXPECT(slurmdb_associations_get, list (*)(void *, slurmdb_assoc_cond_t *));
EXPECT(slurmdb_qos_get, list (*)(void *, slurmdb_qos_cond_t *));
EXPECT(slurmdb_tres_get, list (*)(void *, slurmdb_tres_cond_t *));
EXPECT(slurm_load_partitions, int (*)(time_t, partition_info_msg_t **, uint16_t));
EXPECT(slurm_free_partition_info_msg, void (*)(partition_info_msg_t *));
EXPECT(slurm_load_node, int (*)(time_t, node_info_msg_t **, uint16_t));
EXPECT(slurm_free_node_info_msg, void (*)(node_info_msg_t *));
EXPECT(slurm_load_job_user, int (*)(job_info_msg_t **, uint32_t, uint16_t));
EXPECT(slurm_free_job_info_msg, void (*)(job_info_msg_t *));
EXPECT(slurm_init_job_desc_msg, void (*)(job_desc_msg_t *));
EXPECT(slurm_update_job2, int (*)(job_desc_msg_t *, job_array_resp_msg_t **));
EXPECT(slurm_free_job_array_resp, void (*)(job_array_resp_msg_t *));
