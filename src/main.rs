/// Reading and writing JSON is mostly allocation, and this saves the controller a sixth of its processor time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fedsync::cli::main()
}
