//! Waiting for something to become true, and showing that it stays so.
//!
//! A check is ordinary test code. It fails by panicking (`assert_eq!`, `unwrap`), or by returning `false`, `None` or
//! an `Err`. Prefer an assertion, whose message shows the value that was seen.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::report;

const DEADLINE: Duration = Duration::from_secs(90);

/// Waits until `check` passes, and returns what it gave.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, check: impl FnMut() -> O) -> O::Value {
    eventually_within(DEADLINE, what, check)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(limit: Duration, what: &str, mut check: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match attempt(&mut check) {
            Ok(value) => return value,
            Err(last) if start.elapsed() > limit => {
                panic!("not within {limit:?}: {what}\nlast seen: {last}\n{}", report::take())
            }
            Err(_) => pause(start),
        }
    }
}

/// Fails unless `check` passes each time for this long.
#[track_caller]
pub fn stays<O: Outcome>(duration: Duration, mut check: impl FnMut() -> O) {
    let start = Instant::now();
    loop {
        let over = start.elapsed() >= duration;
        if let Err(seen) = attempt(&mut check) {
            panic!("held for only {:.1?} of {duration:?}: {seen}\n{}", start.elapsed(), report::take());
        }
        if over {
            return;
        }
        pause(start);
    }
}

/// Quick at first and slower later, since polling takes processor time from what is waited for.
fn pause(start: Instant) {
    sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_millis(300)));
}

thread_local! {
    static ATTEMPTING: Cell<bool> = const { Cell::new(false) };
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs one check. Its panic is returned and not printed.
fn attempt<O: Outcome>(check: impl FnOnce() -> O) -> Result<O::Value, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(
            move |info| if ATTEMPTING.get() { LAST_PANIC.set(info.to_string()) } else { print(info) },
        ));
    });
    let outer = ATTEMPTING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(check));
    ATTEMPTING.set(outer);
    outcome.map_err(|_| LAST_PANIC.take())?.verdict()
}

/// What a check may return.
pub trait Outcome {
    type Value;
    fn verdict(self) -> Result<Self::Value, String>;
}

impl Outcome for () {
    type Value = ();
    fn verdict(self) -> Result<(), String> {
        Ok(())
    }
}

impl Outcome for bool {
    type Value = ();
    fn verdict(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn verdict(self) -> Result<T, String> {
        self.ok_or_else(|| "None".to_owned())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn verdict(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

#[test]
fn a_failed_wait_shows_the_last_value_and_a_passed_one_returns_it() {
    let failure = attempt(|| eventually_within(Duration::ZERO, "it is even", || assert_eq!(41 % 2, 0))).unwrap_err();
    assert!(failure.contains("it is even") && failure.contains("left: 1"), "{failure}");
    assert!(attempt(|| eventually_within(Duration::ZERO, "never", || false)).is_err());

    let mut numbers = 1..;
    assert_eq!(eventually("the third try", || numbers.next().filter(|number| *number == 3)), 3);
    assert!(attempt(|| stays(DEADLINE, || numbers.next() < Some(6))).unwrap_err().contains("held for only"));
}
