//! The process's Prometheus registry. It comes with the `process_*` series.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use prometheus::TextEncoder;
use prometheus::core::Collector;

/// The owner of gauges that change as time passes, even while nothing happens.
pub trait Sampled {
    fn sample(&self);
}

thread_local! {
    static SAMPLED: RefCell<Vec<Weak<dyn Sampled>>> = RefCell::default();
}

/// Adds a metric to the page. For use in a `static`, which registers it once.
#[expect(clippy::expect_used, reason = "definitions are constant, so any test that uses one checks it")]
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a valid metric");
    prometheus::register(Box::new(metric.clone())).expect("a metric with a name of its own");
    metric
}

/// Lasts for as long as `source` does.
pub fn sample_at_each_scrape(source: &Rc<impl Sampled + 'static>) {
    SAMPLED.with_borrow_mut(|sources| {
        sources.retain(|source| source.strong_count() > 0);
        sources.push(Rc::downgrade(source) as _);
    });
}

pub fn page() -> prometheus::Result<String> {
    SAMPLED.with_borrow(|sources| sources.iter().filter_map(Weak::upgrade).for_each(|source| source.sample()));
    TextEncoder::new().encode_to_string(&prometheus::gather())
}
