fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_health_monitor::run)
}
