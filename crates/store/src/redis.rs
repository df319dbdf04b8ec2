//! Rate limits and concurrency counts for all nodes together. While Redis does not answer, nobody waits for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use reach_core::text::unguessable;
use reach_core::{Bucket, Counters, Occupancy, StoreError, locked};
use reach_outbound::Network;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, FromRedisValue, Script, ScriptInvocation, TlsCertificates,
};
use secrecy::ExposeSecret;
use url::Url;

use crate::failed;

const ANSWER_TIME: Duration = Duration::from_millis(500);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// The places of a node that has died are free again after this many milliseconds.
const PLACE_LIFE: u64 = 5000;

/// Each key holds the microsecond at which its bucket is full again. Each has two arguments: the time per call, and for all.
static TAKE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now, full, emptiest, wait = time[1] * 1e6 + time[2], {}, 0, 0
        for i, key in ipairs(KEYS) do
            full[i] = math.max(tonumber(redis.call('GET', key) or 0), now) + ARGV[2 * i - 1]
            if full[i] - now - ARGV[2 * i] > wait then emptiest, wait = i, full[i] - now - ARGV[2 * i] end
        end
        if emptiest == 0 then
            for i, key in ipairs(KEYS) do
                redis.call('SET', key, string.format('%.0f', full[i]), 'PX', math.floor((full[i] - now) / 1000) + 1)
            end
        end
        return {emptiest, wait}",
    )
});

/// Each key is a set of places by the millisecond at which they lapse. The arguments are a place, its life, and each key's limit.
static ENTER: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now = time[1] * 1000 + math.floor(time[2] / 1000)
        for i, key in ipairs(KEYS) do
            redis.call('ZREMRANGEBYSCORE', key, 0, now)
            if ARGV[i + 2] and redis.call('ZCARD', key) >= tonumber(ARGV[i + 2]) then return i end
        end
        for _, key in ipairs(KEYS) do
            redis.call('ZADD', key, now + ARGV[2], ARGV[1])
            redis.call('PEXPIRE', key, ARGV[2])
        end
        return 0",
    )
});

/// The counters in one Redis.
pub struct Redis(Arc<Shared>);

struct Shared {
    client: Client,
    /// Gateways of different names do not share counts.
    prefix: String,
    node: String,
    serial: AtomicU64,
    connection: Mutex<Option<MultiplexedConnection>>,
    /// The keys of each place that this node holds.
    places: Mutex<HashMap<String, Vec<String>>>,
}

struct Place(Arc<Shared>, String);

impl Redis {
    /// Connects to the Redis at `url` for the gateway called `name`, and again whenever that is needed.
    pub async fn connect(url: &Url, network: &Network, name: &str) -> Result<Self, StoreError> {
        let pem = network.pem();
        let client = match url.scheme() {
            "rediss" => {
                let identity = pem.identity.as_ref();
                let client_tls = identity.map(|(certificate, key)| ClientTlsConfig {
                    client_cert: certificate.clone().into(),
                    client_key: key.expose_secret().into(),
                });
                let root_cert =
                    Some(pem.authorities.clone().into_bytes()).filter(|authorities| !authorities.is_empty());
                Client::build_with_tls(url.as_str(), TlsCertificates { client_tls, root_cert })
            }
            _ => Client::open(url.as_str()),
        };
        let shared = Arc::new(Shared {
            client: client.map_err(|error| failed(format!("`redis` cannot be used: {error}")))?,
            prefix: format!("reach:{{{name}}}:"),
            node: unguessable()[..12].to_owned(),
            serial: AtomicU64::new(0),
            connection: Mutex::default(),
            places: Mutex::default(),
        });
        shared.reconnect().await.unwrap_or_else(|error| warn(&error));
        tokio::spawn(keep_up(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }
}

#[async_trait]
impl Counters for Redis {
    fn is_up(&self) -> bool {
        locked(&self.0.connection).is_some()
    }

    async fn take(&self, buckets: &[Bucket]) -> Option<Result<(), (usize, Duration)>> {
        let mut script = TAKE.prepare_invoke();
        for Bucket { name, calls, every } in buckets {
            let micros = every.as_micros() as u64;
            script.key(format!("{}rate:{name}", self.0.prefix)).arg(micros / u64::from(*calls)).arg(micros);
        }
        let (emptiest, wait): (usize, u64) = self.0.run(&script).await?;
        Some(emptiest.checked_sub(1).map_or(Ok(()), |index| Err((index, Duration::from_micros(wait)))))
    }

    async fn enter(&self, limits: &[(String, usize)]) -> Option<Result<Occupancy, usize>> {
        let name = format!("{}:{}", self.0.node, self.0.serial.fetch_add(1, Ordering::Relaxed));
        let (keys, limits): (Vec<String>, Vec<usize>) =
            limits.iter().map(|(name, limit)| (format!("{}places:{name}", self.0.prefix), *limit)).unzip();
        let full: usize = self.0.run(ENTER.key(&keys).arg(&name).arg(PLACE_LIFE).arg(limits)).await?;
        Some(match full.checked_sub(1) {
            Some(index) => Err(index),
            None => {
                locked(&self.0.places).insert(name.clone(), keys);
                Ok(Box::new(Place(self.0.clone(), name)))
            }
        })
    }
}

impl Shared {
    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Option<T> {
        let mut connection = locked(&self.connection).clone()?;
        script.invoke_async(&mut connection).await.map_err(|error| self.lose(&error)).ok()
    }

    fn lose(&self, error: &redis::RedisError) {
        if locked(&self.connection).take().is_some() {
            warn(error);
        }
    }

    async fn reconnect(&self) -> redis::RedisResult<()> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(2 * ANSWER_TIME))
            .set_response_timeout(Some(ANSWER_TIME));
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        self.renew(&mut connection).await?;
        *locked(&self.connection) = Some(connection);
        Ok(())
    }

    /// It also tells a Redis that has restarted of the places that are held, and shows that this one takes writes.
    async fn renew(&self, connection: &mut MultiplexedConnection) -> redis::RedisResult<()> {
        let mut pipeline = redis::pipe();
        pipeline
            .load_script(&ENTER)
            .ignore()
            .invoke_script(ENTER.key(format!("{}nodes", self.prefix)).arg(&self.node).arg(PLACE_LIFE))
            .ignore();
        let held = locked(&self.places).clone();
        for (name, keys) in &held {
            pipeline.invoke_script(ENTER.key(keys).arg(name).arg(PLACE_LIFE)).ignore();
        }
        pipeline.exec_async(connection).await?;
        // One that was freed meanwhile may have been put back.
        let freed: Vec<_> = held.into_iter().filter(|(name, _)| !locked(&self.places).contains_key(name)).collect();
        for (name, keys) in freed {
            free(&name, &keys).exec_async(connection).await?;
        }
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let (keys, connection) = (locked(&self.0.places).remove(&self.1), locked(&self.0.connection).clone());
        if let Some((keys, mut connection)) = keys.zip(connection) {
            let pipeline = free(&self.1, &keys);
            tokio::spawn(async move { pipeline.exec_async(&mut connection).await });
        }
    }
}

fn free(place: &str, keys: &[String]) -> redis::Pipeline {
    let mut pipeline = redis::pipe();
    keys.iter().for_each(|key| _ = pipeline.cmd("ZREM").arg(key).arg(place).ignore());
    pipeline
}

async fn keep_up(shared: Weak<Shared>) -> Option<()> {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        let shared = shared.upgrade()?;
        let connection = locked(&shared.connection).clone();
        match connection {
            Some(mut connection) => shared.renew(&mut connection).await.unwrap_or_else(|error| shared.lose(&error)),
            None if shared.reconnect().await.is_ok() => tracing::info!("Redis is back"),
            None => {}
        }
    }
}

fn warn(error: &redis::RedisError) {
    tracing::warn!("Redis is down, so this node keeps to its share of each limit: {error}");
}
