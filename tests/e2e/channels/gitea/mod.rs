//! The `github` channel against a real Gitea.

pub mod server;

use serde_json::Value;
use server::Gitea;

#[tokio::test]
#[ignore = "needs Gitea"]
async fn the_server_knows_its_users() {
    let gitea = Gitea::start().await;
    let user = gitea.user("owner").await;
    assert_eq!(gitea.api(&user, "GET", "/user", Value::Null).await["login"], "owner");
}
