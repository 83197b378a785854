//! One record of fields that expire.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use brisa_record::Time;
use serde::{Deserialize, Serialize};

use crate::deadlines::Deadlines;

/// How long something lives. A `Duration` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ttl {
    /// It never expires.
    Never,
    /// It expires after this long.
    After(Duration),
}

impl From<Duration> for Ttl {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl Ttl {
    /// When a life that begins at `start` is over. `Time::MAX` stands for never.
    #[inline]
    pub fn deadline(self, start: Time) -> Time {
        match self {
            Self::Never => Time::MAX,
            Self::After(duration) => start + duration,
        }
    }
}

#[inline]
fn lives(deadline: Time, now: Time) -> bool {
    now < deadline || deadline == Time::MAX
}

/// Fields that each live until a deadline: one put at `t` lives while `now < t + ttl`.
///
/// To every operation an expired field is absent. Each put frees a few of those, and
/// [`clean`](Self::clean) frees all, at a cost in proportion to their number. The record as a whole may
/// have a deadline too, which no field outlives.
///
/// ```
/// use std::time::Duration;
///
/// use brisa_record::Time;
/// use brisa_state::{Ttl, TtlMap};
///
/// let mut sensor = TtlMap::default();
/// sensor.put("temp", 21, Duration::from_secs(30), Time::from_secs(0));
/// sensor.put("floor", 4, Ttl::Never, Time::from_secs(0));
/// assert_eq!(sensor.ttl("temp", Time::from_secs(29)), Some(Duration::from_secs(1).into()));
/// assert!(sensor.iter(Time::from_secs(30)).eq([(&"floor", &4)]));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "F: Deserialize<'de> + Eq + Hash, V: Deserialize<'de>"))]
pub struct TtlMap<F, V> {
    fields: Deadlines<F, V>,
    record_deadline: Option<Time>,
}

/// More than one, so that expired fields go faster than new ones come.
pub(crate) const FREED_BY_A_PUT: usize = 2;

impl<F, V> Default for TtlMap<F, V> {
    fn default() -> Self {
        Self { fields: Deadlines::default(), record_deadline: None }
    }
}

impl<F: Eq + Hash, V> TtlMap<F, V> {
    /// How many fields it holds, with those that have expired and are not yet freed.
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    fn capped(&self, deadline: Time) -> Time {
        self.record_deadline.map_or(deadline, |record| deadline.min(record))
    }

    /// Adds or replaces a field. A record that has expired starts anew, without a deadline.
    #[inline]
    pub fn put(&mut self, field: F, value: V, ttl: impl Into<Ttl>, now: Time) {
        self.end_expired_record(now);
        self.fields.insert(field, value, ttl.into().deadline(now));
        std::iter::from_fn(|| self.fields.pop_due(now)).take(FREED_BY_A_PUT).for_each(drop);
    }

    /// Puts all the fields, or none if the iterator gives an error.
    pub fn puts<E>(
        &mut self,
        fields: impl IntoIterator<Item = Result<(F, V, Ttl), E>>,
        now: Time,
    ) -> Result<(), E> {
        for (field, value, ttl) in fields.into_iter().collect::<Result<Vec<_>, E>>()? {
            self.put(field, value, ttl, now);
        }
        Ok(())
    }

    /// The value of a live field.
    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, field: &Q, now: Time) -> Option<&V>
    where
        F: Borrow<Q>,
    {
        let (value, deadline) = self.fields.get(field)?;
        lives(self.capped(deadline), now).then_some(value)
    }

    /// [`get`](Self::get), to change the value. Its deadline stays as it is.
    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, field: &Q, now: Time) -> Option<&mut V>
    where
        F: Borrow<Q>,
    {
        let record = self.capped(Time::MAX);
        let (value, deadline) = self.fields.get_mut(field)?;
        lives(deadline.min(record), now).then_some(value)
    }

    /// How long a live field has left.
    pub fn ttl<Q: Eq + Hash + ?Sized>(&self, field: &Q, now: Time) -> Option<Ttl>
    where
        F: Borrow<Q>,
    {
        left(self.capped(self.fields.get(field)?.1), now)
    }

    /// Gives a live field a new TTL, from `now`. Gives whether there was one.
    pub fn touch<Q: Eq + Hash + ?Sized>(
        &mut self,
        field: &Q,
        ttl: impl Into<Ttl>,
        now: Time,
    ) -> bool
    where
        F: Borrow<Q>,
    {
        self.get(field, now).is_some()
            && self.fields.change(field, |_| ((), Some(ttl.into().deadline(now)))).is_some()
    }

    /// Takes out a field. Gives its value if it was live.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, field: &Q, now: Time) -> Option<V>
    where
        F: Borrow<Q>,
    {
        let (value, deadline) = self.fields.remove(field)?;
        lives(self.capped(deadline), now).then_some(value)
    }

    /// The live fields, in no fixed order.
    pub fn iter(&self, now: Time) -> impl Iterator<Item = (&F, &V)> {
        let live = self.fields.iter().filter(move |(.., due)| lives(self.capped(*due), now));
        live.map(|(field, value, _)| (field, value))
    }

    /// Gives the whole record a TTL, from `now`. The fields of one that has expired stay gone.
    pub fn touch_record(&mut self, ttl: impl Into<Ttl>, now: Time) {
        self.end_expired_record(now);
        self.record_deadline = Some(ttl.into().deadline(now)).filter(|due| *due < Time::MAX);
    }

    /// How long the record has left, or `None` if it has expired.
    pub fn record_ttl(&self, now: Time) -> Option<Ttl> {
        left(self.capped(Time::MAX), now)
    }

    #[inline]
    fn end_expired_record(&mut self, now: Time) {
        if self.record_deadline.is_some_and(|deadline| deadline <= now) {
            *self = Self::default();
        }
    }

    /// Nothing expires before this, so it is the time to set a timer for.
    pub fn next_expiry(&self) -> Option<Time> {
        self.fields.earliest().into_iter().chain(self.record_deadline).min()
    }

    /// Takes out the field that expired first, with its deadline. To see every one, call this until it
    /// gives `None` before each put.
    pub fn pop_expired(&mut self, now: Time) -> Option<(F, V, Time)> {
        let record = self.capped(Time::MAX);
        let own = self.fields.pop_due(now.min(record));
        if own.is_some() || lives(record, now) {
            return own;
        }
        let last = self.fields.pop_any();
        if self.is_empty() {
            self.record_deadline = None;
        }
        last.map(|(field, value)| (field, value, record))
    }

    /// Frees the expired fields. Gives how many they were.
    pub fn clean(&mut self, now: Time) -> usize {
        std::iter::from_fn(|| self.pop_expired(now)).count()
    }
}

fn left(deadline: Time, now: Time) -> Option<Ttl> {
    lives(deadline, now).then(|| match deadline {
        Time::MAX => Ttl::Never,
        _ => Ttl::After(deadline.since(now)),
    })
}
