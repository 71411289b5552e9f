//! The clock that makes running guests yield.

use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, EngineWeak};

const TICK: Duration = Duration::from_millis(1);
/// Ticking on for a while saves a steady stream of calls from waking the thread each time.
const IDLE_TICKS: u32 = 200;

pub struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    guests: AtomicUsize,
    used: AtomicBool,
    stopped: AtomicBool,
}

impl Ticker {
    pub fn start(engines: [&Engine; 2]) -> Self {
        let state = Arc::<State>::default();
        let (shared, engines) = (state.clone(), engines.map(Engine::weak));
        Self { state, thread: thread::spawn(move || tick(&shared, &engines)).thread().clone() }
    }

    /// Keeps the clock going until the result is dropped.
    pub fn keep_ticking(&self) -> impl Sized {
        self.state.guests.fetch_add(1, SeqCst);
        self.state.used.store(true, SeqCst);
        // This makes no system call unless the thread is parked.
        self.thread.unpark();
        DropGuard::new(&self.state.guests, |guests| _ = guests.fetch_sub(1, SeqCst))
    }
}

fn tick(state: &State, engines: &[EngineWeak]) {
    let mut idle = 0;
    thread::park();
    while !state.stopped.load(SeqCst) {
        thread::sleep(TICK);
        engines.iter().filter_map(EngineWeak::upgrade).for_each(|it| it.increment_epoch());
        let busy = state.used.swap(false, SeqCst) || state.guests.load(SeqCst) > 0;
        idle = if busy { 0 } else { idle + 1 };
        if idle > IDLE_TICKS {
            thread::park();
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
