//! What the stateful workers say about input that is legal, and most likely not what was meant.

use brisa_runtime::Place;

/// For a worker whose `option` goes by event time.
pub(crate) fn doubt_times(place: &Place, option: &str) {
    if place.upstream().is_untimed && place.index() == 0 && !place.is_combiner() {
        tracing::warn!(
            "`{option}` goes by when each record is read, since `read` has no `time`; set that to the field which holds it"
        );
    }
}

/// For a worker that depends on order, when a record is older than one of its key that came before.
#[cold]
pub(crate) fn note_disorder(place: &Place) {
    place.doubt("records that came after a newer one of their key; `ordered = true` sorts them");
}
