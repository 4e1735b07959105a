//! Holds or fails a call at a named point, such as `after CreateVolume` or `before POST persistentvolumes`.

use std::sync::{Arc, Condvar, Mutex};

/// `C` is the kind of error code that the server answers with.
pub struct Faults<C>(Mutex<Vec<(String, Action<C>)>>);

enum Action<C> {
    Hold(Gate),
    Fail { code: C, times: usize },
    Run(Script<C>),
}

/// Is given the point. It may sleep.
type Script<C> = Arc<dyn Fn(&str) -> Result<(), C> + Send + Sync>;

impl<C> Default for Faults<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C: Copy> Faults<C> {
    /// Holds every call whose point begins with this text.
    pub fn hold(&self, point: &str) -> Gate {
        let gate = Gate::default();
        self.0.lock().unwrap().push((point.into(), Action::Hold(gate.clone())));
        gate
    }

    pub fn fail(&self, point: &str, code: C) {
        self.fail_times(point, code, usize::MAX);
    }

    pub fn fail_times(&self, point: &str, code: C, times: usize) {
        self.0.lock().unwrap().push((point.into(), Action::Fail { code, times }));
    }

    pub fn run(&self, point: &str, script: impl Fn(&str) -> Result<(), C> + Send + Sync + 'static) {
        self.0.lock().unwrap().push((point.into(), Action::Run(Arc::new(script))));
    }

    /// Lets new calls through. Those that are held stay held.
    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    pub(crate) fn pass(&self, point: &str) -> Result<(), C> {
        let (mut gates, mut scripts) = (Vec::new(), Vec::new());
        for (_, action) in self.0.lock().unwrap().iter_mut().filter(|(start, _)| point.starts_with(start)) {
            match action {
                Action::Hold(gate) => gates.push(gate.clone()),
                Action::Run(script) => scripts.push(script.clone()),
                Action::Fail { times: 0, .. } => {}
                Action::Fail { code, times } => {
                    *times -= 1;
                    return Err(*code);
                }
            }
        }
        gates.iter().for_each(Gate::pass);
        scripts.iter().try_for_each(|script| script(point))
    }
}

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    arrivals: usize,
    open: bool,
}

impl Gate {
    pub fn open(&self) {
        self.0.0.lock().unwrap().open = true;
        self.0.1.notify_all();
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrivals
    }

    #[track_caller]
    pub fn wait_for_arrival(&self) {
        crate::eventually("a call reaches the gate", || self.arrivals() > 0);
    }

    fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.arrivals += 1;
        drop(self.0.1.wait_while(state, |state| !state.open).unwrap());
    }
}
