fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_local_driver::run)
}
