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
