//! Hands freed memory back to the kernel. By itself, glibc keeps all that lies below the last live allocation.

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(10);

#[expect(unsafe_code, reason = "Rust has no safe name for this call")]
pub(crate) async fn return_regularly() {
    loop {
        tokio::time::sleep(PERIOD).await;
        // SAFETY: it takes no pointer, and locks what it changes.
        unsafe { libc::malloc_trim(0) };
    }
}
