//! The `sratio` command.

fn main() -> std::process::ExitCode {
    slurm_ratio::cli::main()
}
