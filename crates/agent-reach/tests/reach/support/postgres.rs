use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A real PostgreSQL on a socket in a scratch folder. A test that needs one has `postgres` in its name.
pub(crate) struct Server {
    folder: TempDir,
    process: Child,
}

impl Server {
    pub(crate) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        program("initdb", &folder)
            .args("-D data -U admin -E UTF8 --no-locale --no-sync -A trust".split(' '))
            .output()
            .unwrap();
        let mut command = program("postgres", &folder);
        command.args(["-D", "data", "--fsync=off", "--listen_addresses=", "-k"]).arg(folder.path());
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        log.find(|line| line.contains("ready to accept connections")).expect("PostgreSQL ended at once");
        std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
        Self { folder, process }
    }

    /// The URL of a new, empty database.
    pub(crate) fn database(&self, name: &str) -> String {
        self.sql("postgres", &format!("CREATE DATABASE {name}"));
        format!("postgres:///{name}?user=admin&host={}", self.folder.path().display())
    }

    #[track_caller]
    pub(crate) fn sql(&self, database: &str, sql: &str) -> String {
        let mut psql = program("psql", &self.folder);
        psql.env("PGOPTIONS", "-c search_path=reach").arg("-h").arg(self.folder.path());
        let output = psql.args(["-XqAt", "-U", "admin", "-c", sql, database]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -QUIT {}", self.process.id())]).status();
        _ = self.process.wait();
    }
}

/// PostgreSQL refuses to run as root.
fn program(name: &str, folder: &TempDir) -> Command {
    const NOBODY: u32 = 65534;
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL, which scripts/test installs");
    let mut command =
        Command::new(versions.flatten().map(|version| version.path()).max().unwrap().join("bin").join(name));
    if std::fs::metadata("/proc/self").unwrap().uid() == 0 {
        std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder.path()).env("LC_ALL", "C");
    command
}
