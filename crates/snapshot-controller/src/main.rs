fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_snapshot_controller::run)
}
