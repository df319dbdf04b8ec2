//! `ListTasks`: a caller's tasks, the latest first.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::task::StoredTask;
use super::types::{Task, TaskPage, TaskState};
use super::{A2aError, Handler, text_field};

const PAGE: u64 = 50;
const MAX_PAGE: u64 = 100;

impl Handler {
    pub(super) async fn list(&self, params: &Value) -> Result<TaskPage, A2aError> {
        let mut tasks = self.visible_tasks(text_field(params, "contextId")).await?;
        if text_field(params, "status").is_some_and(|state| state != "TASK_STATE_UNSPECIFIED") {
            // A state that no task here can be in matches none.
            let wanted = TaskState::deserialize(&params["status"]).ok();
            tasks.retain(|task| Some(task.status.state) == wanted);
        }
        if let Some(after) = text_field(params, "statusTimestampAfter").and_then(|text| text.parse::<Timestamp>().ok())
        {
            tasks.retain(|task| task.status.timestamp >= after);
        }
        tasks.sort_by_key(|task| Reverse(task.status.timestamp));

        let start = text_field(params, "pageToken").map_or(Ok(0), str::parse::<usize>);
        let start = start.map_err(|_| A2aError::invalid_params("`pageToken` is none that this agent gave."))?;
        let page_size = params["pageSize"].as_u64().filter(|size| *size > 0).unwrap_or(PAGE).min(MAX_PAGE) as usize;
        let total_size = tasks.len();
        let end = start.saturating_add(page_size);
        let next_page_token = if end < total_size { end.to_string() } else { String::new() };

        let mut tasks: Vec<Task> = tasks.into_iter().skip(start).take(page_size).collect();
        if params["includeArtifacts"] != true {
            for task in &mut tasks {
                task.artifacts.clear();
            }
        }
        Ok(TaskPage { tasks, next_page_token, page_size, total_size })
    }

    /// The tasks that the caller may see, within `context_id` if one is given. One whose call cannot be read is left out.
    async fn visible_tasks(&self, context_id: Option<&str>) -> Result<Vec<Task>, A2aError> {
        let mut tasks = Vec::new();
        for stored in self.engine.tasks().under::<StoredTask>(&self.key_prefix()).await? {
            let is_wanted = self.may_see(&stored) && context_id.is_none_or(|id| stored.context_id == id);
            if is_wanted && let Ok(task) = self.show(&stored, Duration::ZERO).await {
                tasks.push(task);
            }
        }
        Ok(tasks)
    }
}
