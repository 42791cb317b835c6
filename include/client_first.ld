/*
 * Every sbatch, srun and salloc pays a page fault for each part of the library's file that it touches. Left to the
 * linker, their few functions and constants drift apart as the library grows.
 */
SECTIONS {
    /* Next to the tables that the loader reads anyway. */
    .rodata : { *(.rodata.plugin_* .rodata.spank_plugin_version) *(.rodata.str1.1 .rodata.cst*) *(.rodata .rodata.*) }
} INSERT AFTER .rela.plt;

SECTIONS {
    /* The last is the initialiser of Rust's standard library. */
    .text.client : { *(.text.init .text.fini .text.slurm_spank_* .text.*ARGV_INIT_ARRAY*) }
} INSERT BEFORE .text;
