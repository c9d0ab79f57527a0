//! Times as the API writes them: in UTC and always with three decimals, so that they sort as text.

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Serialize, Serializer};

/// For the `serialize_with` of every field that holds times. chrono's own form drops a fraction of zero.
pub(crate) fn write<S: Serializer>(times: &impl Times, serializer: S) -> Result<S::Ok, S::Error> {
    times.written().serialize(serializer)
}

pub(crate) trait Times {
    fn written(&self) -> impl Serialize;
}

impl Times for DateTime<Utc> {
    fn written(&self) -> impl Serialize {
        self.to_rfc3339_opts(SecondsFormat::Millis, true)
    }
}

impl<T: Times> Times for Option<T> {
    fn written(&self) -> impl Serialize {
        self.as_ref().map(T::written)
    }
}

impl<T: Times> Times for Vec<T> {
    fn written(&self) -> impl Serialize {
        self.iter().map(T::written).collect::<Vec<_>>()
    }
}
