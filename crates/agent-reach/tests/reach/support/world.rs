use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_core::{Clock, Store, SystemClock, later};
use reach_engine::{Engine, View, Viewer};
use reach_store::Sqlite;
use serde_json::{Value, json};

use super::Project;

struct Hands(Mutex<Timestamp>);

impl Clock for Hands {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

/// The engine in this process, on a clock that the test moves.
pub(crate) struct World {
    pub(crate) engine: Arc<Engine>,
    store: Arc<Sqlite>,
    clock: Arc<Hands>,
}

impl World {
    pub(crate) fn of(project: &Project) -> Self {
        let catalog =
            Catalog::load(&project.path("reach.yaml"), reach_links::TYPES, &Default::default()).catalog.unwrap();
        let (store, clock) = (
            Arc::new(Sqlite::open(&project.path(".reach"), None).unwrap()),
            Arc::new(Hands(Mutex::new(SystemClock.now()))),
        );
        Self { engine: Engine::start(catalog, store.clone(), clock.clone()), store, clock }
    }

    pub(crate) async fn pass(&self, seconds: u64) {
        let then = later(self.clock.now(), Duration::from_secs(seconds));
        *self.clock.0.lock().unwrap() = then;
        let keep = self.engine.catalog().settings.keep_audit;
        self.store.prune(then, keep.map(|keep| then.checked_sub(keep).unwrap())).await.unwrap();
    }

    pub(crate) async fn call(&self, request: Value) -> Value {
        json!(
            self.engine
                .call(self.engine.catalog().caller("agent").unwrap(), serde_json::from_value(request).unwrap())
                .await
        )
    }

    pub(crate) async fn get(&self, call: &Value) -> Value {
        json!(
            self.engine
                .get(Viewer::Operator, call["call_id"].as_str().unwrap(), Duration::ZERO, &View::default())
                .await
                .ok()
        )
    }
}
