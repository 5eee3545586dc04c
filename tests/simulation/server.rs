//! An API server's storage, a cache of it, and the network between the two.

use crate::history::News;

/// Every state that one name has had. The index of a state is its resourceVersion.
#[derive(Clone)]
pub struct Log<T>(Vec<Option<T>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(vec![None])
    }
}

/// How far a cache has got. Like the product's, it never goes back.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cursor(usize);

impl<T> Log<T> {
    pub fn now(&self) -> Option<&T> {
        self.at(self.end())
    }

    pub fn at(&self, cursor: Cursor) -> Option<&T> {
        self.0[cursor.0].as_ref()
    }

    /// Where a cache is after a list, a read, or a write that was answered.
    pub fn end(&self) -> Cursor {
        Cursor(self.0.len() - 1)
    }

    /// The resourceVersion of the next write. It also serves as the UID of a new object.
    pub fn next_version(&self) -> String {
        self.0.len().to_string()
    }

    pub fn write(&mut self, value: Option<T>) {
        if value.is_some() || self.now().is_some() {
            self.0.push(value);
        }
    }

    pub fn deliver(&self, cursor: &mut Cursor, news: News) {
        *cursor = match news {
            News::None => *cursor,
            News::One => Cursor(self.end().0.min(cursor.0 + 1)),
            News::All => self.end(),
        };
    }
}

/// One request of a run gets no answer.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// How many go well before it.
    pub after: u8,
    /// The server carries it out all the same.
    pub arrives: bool,
    pub then: Aftermath,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aftermath {
    Recovery,
    /// The rest of the run's requests are lost.
    Outage,
    /// The controller dies, and starts again with nothing in memory.
    Crash,
}

/// The requests of one run.
#[derive(Default)]
pub struct Network {
    fault: Option<Fault>,
    sent: u8,
}

impl Network {
    pub fn with(fault: Option<Fault>) -> Self {
        Self { fault, sent: 0 }
    }

    /// The server's answer, if one comes.
    pub fn send<R>(&mut self, request: impl FnOnce() -> R) -> Option<R> {
        let is_down = self.struck().is_some_and(|fault| fault.then != Aftermath::Recovery);
        let fault = self.fault.filter(|fault| fault.after == self.sent);
        self.sent = self.sent.saturating_add(1);
        let arrives = !is_down && fault.is_none_or(|fault| fault.arrives);
        arrives.then(request).filter(|_| fault.is_none())
    }

    pub fn read(&mut self) -> Option<()> {
        self.send(|| ())
    }

    /// The fault, once it has happened.
    pub fn struck(&self) -> Option<Fault> {
        self.fault.filter(|fault| fault.after < self.sent)
    }

    pub fn crashed(&self) -> bool {
        self.struck().is_some_and(|fault| fault.then == Aftermath::Crash)
    }
}
