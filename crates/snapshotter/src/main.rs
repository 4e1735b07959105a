fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_snapshotter::run)
}
