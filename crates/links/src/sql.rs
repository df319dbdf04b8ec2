//! Receptors of `type: sql`: named statements with bound parameters.
//!
//! Each call is one transaction, which is read-only for a read. A write that ends before its commit has changed nothing.

mod lookups;
mod mysql;
mod pool;
mod postgres;
mod rows;
mod sqlite;
mod statement;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reach_catalog::{Definition, Operation, Receptor, ReceptorType};
use reach_core::{Arguments, Bounds, Failure, Link, LinkError, Permit, Principal, Probed, Reply, Services, Unsendable};
use serde_json::{Map, Value, json};
use url::Url;

use self::rows::Rows;
use self::statement::{Dialect, Statement};
use crate::address::Address;
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::parameters::{self, Renames, check_declared};

const SCHEMES: [&str; 5] = ["postgres", "postgresql", "mysql", "mariadb", "sqlite"];
const DEFAULT_CONNECTIONS: u32 = 10;
const DEFAULT_ROWS: u32 = 1000;

pub(crate) struct Sql;

/// One receptor's database.
struct Database {
    address: Address,
    dialect: Dialect,
    /// There is none while the URL is a secret that is missing.
    driver: Option<Box<dyn Driver>>,
}

#[async_trait]
trait Driver: Send + Sync {
    /// Runs one statement in a transaction of its own. If this is dropped, the statement is cancelled.
    async fn run(&self, job: Job, attempt: &Attempt) -> Result<Rows, Fault>;
}

struct Job {
    statement: Arc<Statement>,
    /// One for each of the statement's `names`.
    values: Vec<Bound>,
    rows: Rows,
}

#[derive(Debug)]
enum Bound {
    Json(Value),
    Bytes(Vec<u8>),
    /// A date and time with an offset, and how it was written.
    Moment(jiff::Timestamp, String),
}

struct SqlLink {
    database: Arc<Database>,
    statement: Arc<Statement>,
    renames: Renames,
    /// The parameters whose value is bytes in base64.
    binary: HashSet<String>,
    /// Those that are a date and time.
    moments: HashSet<String>,
    max_rows: u32,
}

impl ReceptorType for Sql {
    fn name(&self) -> &'static str {
        "sql"
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let database = Database::read(receptor).map(Arc::new);
        let max_rows = receptor.fields.count("max_rows", 1).unwrap_or(DEFAULT_ROWS);
        receptor.fields.require("operations");
        let define = |Operation { id, fields, .. }: &Operation<'_>| {
            let (setting, schema) = (fields.require("statement"), parameters::read(fields));
            let max_rows = fields.count("max_rows", 1).unwrap_or(max_rows);
            let (setting, mut schema, database) = (setting?, schema?, database.clone()?);
            // While the URL is a secret that is missing, so is the dialect.
            let is_declared = |statement: &Statement| {
                schema.root["properties"].as_object().is_some_and(|known| {
                    known.keys().all(|name| statement.names.contains(name))
                        && statement.names.iter().all(|name| known.contains_key(name))
                })
            };
            let mut guesses = [Dialect::MySql, Dialect::Sqlite].into_iter().filter(|_| database.driver.is_none());
            let (written, own) = (setting.text()?, database.dialect);
            let dialect = guesses
                .find(|guess| Statement::parse(written, *guess).is_ok_and(|statement| is_declared(&statement)))
                .unwrap_or(own);
            let statement = Statement::parse(written, dialect).map_err(|why| setting.error::<()>(why)).ok()?;
            statement.names.iter().try_for_each(|name| check_declared(&schema, name, setting))?;
            let properties = schema.root["properties"].as_object()?;
            // An argument that reaches no placeholder would be a filter that is dropped in silence.
            if let Some(unused) = properties.keys().find(|name| !statement.names.contains(name)) {
                return setting
                    .error(format!("the statement has no `:{unused}`, so that argument would have no effect"));
            }
            if schema.root["additionalProperties"] != false {
                return setting.error("a statement can take no `additionalProperties`");
            }
            let those_with = |keyword: &str, value: &str| {
                properties.iter().filter(|(_, schema)| schema[keyword] == value).map(|(name, _)| name.clone()).collect()
            };
            let (binary, moments) = (those_with("contentEncoding", "base64"), those_with("format", "date-time"));
            let (renames, reads) = (Renames::apply(&mut schema), statement.reads);
            let link = SqlLink {
                database,
                statement: Arc::new(statement),
                renames: renames.clone(),
                binary,
                moments,
                max_rows,
            };
            Some(Definition {
                reads,
                ..parameters::written(id, format!("Run the statement {id}."), schema, renames, link)
            })
        };
        receptor.operations.iter().flatten().filter_map(define).collect()
    }
}

impl Database {
    fn read(receptor: &Receptor<'_>) -> Option<Self> {
        let connections = receptor.fields.count("connections", 1).unwrap_or(DEFAULT_CONNECTIONS) as usize;
        let address = Address::read(receptor, &SCHEMES)?;
        let dialect = match address.scheme() {
            "mysql" | "mariadb" => Dialect::MySql,
            "sqlite" => Dialect::Sqlite,
            _ => Dialect::Postgres,
        };
        if let Some(idle) = receptor.fields.get("password").filter(|_| dialect == Dialect::Sqlite) {
            return idle.error(format!("`{}` has no effect on SQLite", idle.name()));
        }
        let open = |(text, url): (&str, Url)| -> Result<Box<dyn Driver>, String> {
            Ok(match dialect {
                Dialect::Postgres => Box::new(postgres::Postgres::new(&address, &url, connections)?),
                Dialect::MySql => Box::new(mysql::MySql::new(&address, &url, connections)?),
                Dialect::Sqlite => Box::new(sqlite::Sqlite::new(receptor.project(), text, connections)),
            })
        };
        let driver = address.text().ok().zip(address.url().ok()).map(open).transpose();
        let driver = driver
            .map_err(|why| {
                receptor
                    .fields
                    .get("url")?
                    .error::<()>(format!("`url` cannot be used: {}", address.echoes.mask_message(&why)))
            })
            .ok()?;
        Some(Self { address, dialect, driver })
    }

    async fn run(&self, job: Job, attempt: &Attempt) -> Result<Rows, Fault> {
        self.address.password()?;
        self.driver.as_ref().ok_or_else(|| Fault::Misconfigured("it has no `url`".to_owned()))?.run(job, attempt).await
    }
}

impl SqlLink {
    /// An argument that was left out is NULL.
    fn bind(&self, name: &str, arguments: &Arguments) -> Result<Bound, Unsendable> {
        let argument = self.renames.offered(name);
        let refuse = |problem: &str, accepts: &str| Unsendable {
            argument: argument.to_owned(),
            problem: problem.to_owned(),
            accepts: accepts.to_owned(),
        };
        match arguments.get(argument).unwrap_or(&Value::Null) {
            Value::String(text) if self.binary.contains(name) => BASE64_STANDARD
                .decode(text)
                .map(Bound::Bytes)
                .map_err(|_| refuse("it is not base64", "bytes in base64")),
            Value::String(text)
                if self.moments.contains(name)
                    && let Ok(moment) = text.parse() =>
            {
                Ok(Bound::Moment(moment, text.clone()))
            }
            value => Ok(Bound::Json(value.clone())),
        }
    }
}

#[async_trait]
impl Link for SqlLink {
    fn destination(&self) -> String {
        format!("{} {}", self.database.address.shown(), self.statement.written)
    }

    async fn ready(&self, _: &Principal, _: &Services) -> Result<(), Failure> {
        self.database.address.password().map(drop)
    }

    fn check(&self, arguments: &Arguments) -> Vec<Unsendable> {
        self.binary.iter().filter_map(|name| self.bind(name, arguments).err()).collect()
    }

    fn listener(&self) -> Option<String> {
        self.database.address.listener()
    }

    async fn probe(&self, principal: &Principal, bounds: Bounds, services: &Services) -> Result<Probed, Failure> {
        let address = &self.database.address;
        let attempt = Attempt::probing(&address.receptor, address.echoes.clone(), principal, bounds, services);
        let work = async {
            let statement = Statement::parse("SELECT 1", self.database.dialect).map_err(Fault::Misconfigured)?;
            self.database
                .run(Job { statement: Arc::new(statement), values: Vec::new(), rows: Rows::new(1, &attempt) }, &attempt)
                .await
        };
        attempt.probe(work).await.map(|_| Probed::Connected)
    }

    fn preview(&self, arguments: &Arguments, _: &Principal) -> Value {
        let value =
            |name: &String| (name.clone(), arguments.get(self.renames.offered(name)).cloned().unwrap_or_default());
        let values: Map<String, Value> = self.statement.names.iter().map(value).collect();
        json!({ "database": self.database.address.shown(), "statement": self.statement.written, "values": values })
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let address = &self.database.address;
        let attempt = Attempt::new(&address.receptor, address.echoes.clone(), permit, bounds, services);
        let work = async {
            let values: Result<_, _> =
                self.statement.names.iter().map(|name| self.bind(name, permit.arguments())).collect();
            let (values, rows) =
                (values.map_err(|fault| Fault::Rejected(fault.problem))?, Rows::new(self.max_rows as usize, &attempt));
            Ok(self.database.run(Job { statement: self.statement.clone(), values, rows }, &attempt).await?.into_reply())
        };
        attempt.run(work).await
    }
}
