//! The plugin, which passes each of the tracer's events to the route that has subscribed to it.

use rocscope_plugin::ThreadCreation;
use rocscope_plugin::prelude::*;

use crate::session::Session;
use crate::translate::{calls, events, records, requests};
use crate::{registration, setup};

pub(crate) struct Layer(&'static Session);

impl Plugin for Layer {
    fn start(host: &Host) -> Result<Self> {
        // This fails only in a process that is exiting, or that has been told why.
        let _ = registration::start_tools(None);
        let session = Session::current();
        session.begin(*host);
        Ok(Self(session))
    }

    #[inline]
    fn on_enter(&self, call: &mut Call) {
        if let Some(route) = self.0.route_of(call.context()) {
            calls::enter(self.0, route, call);
        }
    }

    #[inline]
    fn on_exit(&self, call: &mut Call) {
        match self.0.route_of(call.context()) {
            Some(route) => calls::exit(self.0, route, call),
            // The one context with no route is the session's own, which watches for new graphs.
            None => _ = calls::new_graph(self.0, call),
        }
    }

    fn on_event(&self, event: &mut Event) {
        if let Some(route) = self.0.route_of(event.context()) {
            events::announce(self.0, route, event);
        }
    }

    fn on_enqueued(&self, event: &mut Event) {
        if let Some(route) = self.0.route_of(event.context()) {
            events::end_enqueue(route, event);
        }
    }

    fn on_records(&self, batch: &Records) {
        if let Some(route) = self.0.route_of(batch.context()) {
            records::hand_over(self.0, route, batch);
        }
    }

    #[inline]
    fn external_id(&self, request: &IdRequest) -> Option<u64> {
        Some(requests::external_id(self.0.route_of(request.context())?, request))
    }

    fn on_thread_creation(&self, step: ThreadCreation) {
        setup::announce_thread_creation(step);
    }
}
