use tokio::task::JoinSet;
use tokio::time::sleep;

use super::*;

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// It has 24 MiB for requests, as much for replies, and 16 MiB for small ones.
fn memory() -> Memory {
    let memory = Memory::default();
    memory.set_limits(64 * MIB, 4 * MIB);
    memory
}

async fn holding(share: Share, bytes: usize) -> Share {
    share.hold(bytes).await.unwrap();
    share
}

#[tokio::test(start_paused = true)]
async fn a_full_pool_keeps_out_only_the_large_of_its_own_kind() {
    let memory = memory();
    let large = holding(memory.share(), 30 * MIB).await;
    assert_eq!(memory.share().hold(2 * MIB).await, Err(NoRoom::Busy));
    assert_eq!(memory.share().hold(MIB).await, Ok(()));
    assert_eq!(memory.share().for_reply(false).hold(20 * MIB).await, Ok(()));
    drop(large);
    assert_eq!(memory.share().hold(2 * MIB).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn only_one_request_goes_past_the_pools_and_beside_it_only_the_reply_to_a_write() {
    let memory = memory();
    let large = holding(memory.share(), 30 * MIB).await;
    assert_eq!(memory.share().for_reply(false).hold(30 * MIB).await, Err(NoRoom::Busy));
    assert_eq!(memory.share().for_reply(true).hold(30 * MIB).await, Ok(()));
    assert_eq!(large.for_reply(false).hold(30 * MIB).await, Ok(()));
    drop(large);

    let _reply = holding(memory.share().for_reply(false), 30 * MIB).await;
    assert_eq!(memory.share().hold(30 * MIB).await, Err(NoRoom::Busy));
    assert_eq!(memory.share().hold(20 * MIB).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn shares_that_grow_side_by_side_all_finish_within_the_bound() {
    let memory = memory();
    let in_use = Arc::new(Mutex::new(0));
    let mut tasks = JoinSet::new();
    for _ in 0..20 {
        let in_use = in_use.clone();
        tasks.spawn(memory.share().run(async move {
            for _ in 0..15 {
                hold(2 * MIB).await.unwrap();
                *locked(&in_use) += 2;
                assert!(*locked(&in_use) <= 24 + 30);
                sleep(SECOND / 100).await;
            }
            *locked(&in_use) -= 30;
        }));
    }
    assert_eq!(tasks.join_all().await.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn the_reply_to_a_write_goes_before_those_to_reads() {
    let memory = memory();
    let large = holding(memory.share().for_reply(false), 30 * MIB).await;
    let read = tokio::spawn(holding(memory.share().for_reply(false), 30 * MIB));
    sleep(SECOND).await;
    let write = tokio::spawn(holding(memory.share().for_reply(true), 30 * MIB));
    sleep(SECOND).await;
    drop(large);
    let write = write.await.unwrap();
    assert!(!read.is_finished());
    drop(write);
    assert!(read.await.unwrap().has_waited());
}

#[tokio::test(start_paused = true)]
async fn a_request_holds_what_it_keeps_of_its_replies_up_to_the_size_of_one() {
    let memory = memory();
    let plan = memory.share();
    for _ in 0..10 {
        holding(plan.for_reply(false), 60 * MIB).await.hand_over(|| MIB);
    }
    assert_eq!(memory.share().for_reply(false).hold(2 * MIB).await, Ok(()));

    holding(plan.for_reply(false), 60 * MIB).await.hand_over(|| 60 * MIB);
    assert_eq!(memory.share().for_reply(false).hold(2 * MIB).await, Err(NoRoom::Busy));
    assert_eq!(plan.for_reply(false).hold(2 * MIB).await, Ok(()));
    assert_eq!(plan.for_reply(false).hold(60 * MIB).await, Err(NoRoom::TooMuch));
}

#[tokio::test(start_paused = true)]
async fn a_loan_never_waits_for_its_own_request_and_is_given_back_before_that_ends() {
    let memory = memory();
    let large = holding(memory.share(), 30 * MIB).await;
    drop(large.enter(borrow(30 * MIB)).await.unwrap());
    drop(large);

    let request = memory.share();
    let mut loan = request.enter(borrow(60 * MIB)).await.unwrap();
    loan.shrink_to(30 * MIB);
    assert_eq!(memory.share().hold(2 * MIB).await, Err(NoRoom::Busy));
    drop(loan);
    assert_eq!(memory.share().hold(2 * MIB).await, Ok(()));
}
