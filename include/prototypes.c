/*
 * Slurm's functions are looked up at run time, so the linker checks none of their types.
 * The compiler does it here: each line states the type that src/slurm relies on.
 */
#include "wrapper.h"

#define EXPECT(function, ...) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(&function), __VA_ARGS__), #function " has changed")

