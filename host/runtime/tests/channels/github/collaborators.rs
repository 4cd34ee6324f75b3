use super::rig::{Rig, app, member, stranger};
use reeve_standins::github::{Repository, User};
use serde_json::{Value, json};

fn of_organisation(id: u64, name: &str) -> Repository {
    Repository { is_of_organisation: true, ..Repository::private(id, name) }
}

/// The `outside` and `outside_readers` of a comment whose author GitHub calls a collaborator.
async fn outside(rig: &mut Rig, repository: &Repository, author: &User) -> Value {
    let mut webhook = rig.github.comment(repository, 1, author, "Hello");
    webhook.body["comment"]["author_association"] = "COLLABORATOR".into();
    let received = rig.receive(&webhook).await.unwrap();
    rig.state = received.state.unwrap_or(rig.state.take());
    json!([received.events[0].data["outside"], received.events[0].data["outside_readers"]])
}

#[tokio::test]
async fn outside_collaborators_are_reported_even_if_they_never_write() {
    let mut rig = Rig::started().await;
    let (open, closed) = (of_organisation(71, "team/open"), of_organisation(72, "team/closed"));
    rig.github.add_outside_collaborator(&open, &stranger());
    rig.github.add_outside_collaborator(&closed, &User::reeve());
    assert_eq!(outside(&mut rig, &open, &member()).await, json!(["shared", ["2"]]));
    assert_eq!(outside(&mut rig, &open, &stranger()).await, json!(["author", null]));
    // A member who keeps that private is called a collaborator too. A user's repository has no organisation.
    for repository in [closed, app(), Repository { private: false, ..of_organisation(73, "team/site") }] {
        assert_eq!(outside(&mut rig, &repository, &member()).await, json!([null, null]));
    }
    assert_eq!(rig.github.requests().iter().filter(|request| request.contains("/collaborators")).count(), 2);
}

#[tokio::test]
async fn without_the_list_githubs_word_for_the_author_counts() {
    let mut rig = Rig::started().await;
    rig.github.break_paths("/collaborators", Some(403));
    assert_eq!(
        outside(&mut rig, &of_organisation(71, "team/open"), &stranger()).await,
        json!(["author", null])
    );
}

#[tokio::test]
async fn polling_reports_them_too() {
    let repository = of_organisation(71, "team/open");
    let mut rig = Rig::polling(std::slice::from_ref(&repository)).await;
    rig.github.add_outside_collaborator(&repository, &stranger());
    rig.github.comment(&repository, 1, &stranger(), "Hello");
    assert_eq!(rig.poll().await.unwrap().events[0].data["outside"], "author");
}
