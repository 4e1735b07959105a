fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_livenessprobe::run)
}
