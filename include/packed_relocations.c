/* Compiles only with a C library that loads DT_RELR. */
#include <features.h>

#if !__GLIBC_PREREQ(2, 36)
#error "too old"
#endif
