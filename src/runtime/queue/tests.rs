use super::*;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Job(&'static str, u32);

impl Item for Job {
    fn group(&self) -> &str {
        self.0
    }
}

type Runs = Vec<(Job, Turn, Duration)>;

/// Runs the queue for `span` on the paused clock. Each run takes 10 ms and ends as `outcome` says.
async fn runs(
    queue: &Arc<Queue<Job>>,
    workers: usize,
    span: Duration,
    outcome: impl Fn(&Job, Turn, usize) -> Next,
) -> Runs {
    let (start, seen) = (Instant::now(), Mutex::new(Runs::new()));
    let work = queue.run(workers, |job, turn| {
        let next = outcome(&job, turn, seen.lock().len());
        seen.lock().push((job, turn, start.elapsed()));
        async move {
            tokio::time::sleep(Duration::from_millis(10)).await;
            next
        }
    });
    tokio::time::timeout(span, work).await.unwrap_err();
    seen.into_inner()
}

const MINUTE: Duration = Duration::from_secs(60);
const FAILED: Next = Next { retry: Some(Duration::ZERO), after: None, deferred: false };

#[tokio::test(start_paused = true)]
async fn requests_merge_and_one_during_a_run_gives_one_more_after_it() {
    let queue = Queue::new(QueueName::Instances);
    (0..5).for_each(|_| queue.add(Job("a", 1)));
    let again = queue.clone();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(5)).await;
        (0..5).for_each(|_| again.add(Job("a", 1)));
    });
    let seen = runs(&queue, 4, MINUTE, |_, _, _| Next::default()).await;
    assert_eq!(seen.iter().map(|run| run.2.as_millis()).collect::<Vec<_>>(), [0, 10]);
    assert!(queue.state.lock().slots.is_empty());
}

#[tokio::test(start_paused = true)]
async fn concurrency_is_bounded_and_groups_take_turns() {
    let queue = Queue::new(QueueName::Instances);
    (0..100).for_each(|n| queue.add(Job("burst", n)));
    queue.add(Job("lone", 0));
    let seen = runs(&queue, 3, MINUTE, |_, _, _| Next::default()).await;
    assert_eq!(seen[1].0, Job("lone", 0));
    assert_eq!(seen.iter().filter(|run| run.2.is_zero()).count(), 3);
    assert_eq!(seen.len(), 101);
}

#[tokio::test(start_paused = true)]
async fn a_failing_key_is_retried_for_ever_within_the_cap() {
    let queue = Queue::new(QueueName::Instances);
    queue.add(Job("a", 1));
    let seen = runs(&queue, 1, 60 * MINUTE, |_, _, _| FAILED).await;
    let gaps: Vec<_> = seen.windows(2).map(|pair| pair[1].2 - pair[0].2).collect();
    assert!(gaps.len() > 120 && gaps.len() < 260, "{}", gaps.len());
    assert!(gaps.iter().all(|gap| *gap <= retry::CAP + Duration::from_millis(20)));
}

#[tokio::test(start_paused = true)]
async fn success_or_new_input_resets_the_delay() {
    let queue = Queue::new(QueueName::Instances);
    queue.add(Job("a", 1));
    let seen = runs(&queue, 1, 10 * MINUTE, |job, _, count| match count {
        12 => Next { after: Some(MINUTE), ..Next::default() },
        25 => {
            let (queue, job) = (queue.clone(), job.clone());
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                queue.add_afresh(job);
            });
            FAILED
        }
        _ => FAILED,
    })
    .await;
    for reset in [13, 26] {
        assert!(seen[reset + 1].2 - seen[reset].2 < Duration::from_millis(200));
    }
}

#[tokio::test(start_paused = true)]
async fn bookkeeping_waits_for_urgent_work_but_not_for_ever() {
    let queue = Queue::new(QueueName::Instances);
    (0..2000).for_each(|n| queue.add(Job("a", n)));
    let defer = |job: &Job, turn, _| Next { deferred: job.1 == 0 && turn == Turn::Urgent, ..Next::default() };
    let seen = runs(&queue, 1, MINUTE, defer).await;
    let deferred: Vec<_> = seen.iter().filter(|run| run.1 == Turn::Deferred).map(|run| run.2.as_secs()).collect();
    assert_eq!(deferred, [PATIENCE.as_secs()]);
}

#[tokio::test(start_paused = true)]
async fn bookkeeping_waits_for_a_lull_and_a_key_that_never_rests_still_gets_its_turn() {
    for (restless, expected) in [(false, LULL), (true, PATIENCE)] {
        let queue = Queue::new(QueueName::Instances);
        queue.add(Job("a", 1));
        let seen = runs(&queue, 4, PATIENCE + LULL, |job, turn, _| {
            let (queue, job) = (queue.clone(), job.clone());
            if turn == Turn::Urgent {
                tokio::spawn(async move {
                    queue.hurry();
                    restless.then(|| queue.add(job));
                });
            }
            Next { deferred: turn == Turn::Urgent, ..Next::default() }
        })
        .await;
        let first = seen.iter().find(|run| run.1 == Turn::Deferred).unwrap().2;
        assert!(first >= expected && first <= expected + Duration::from_millis(20), "{first:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_puts_the_lull_off_and_a_steady_trickle_does_not() {
    for (gap, expected) in [(Duration::ZERO, LONGEST_LULL), (2 * WAKE, LULL)] {
        let queue = Queue::<Job>::new(QueueName::Instances);
        for _ in 0..500 {
            tokio::time::advance(gap).await;
            queue.hurry();
        }
        assert_eq!(queue.state.lock().lull - Instant::now(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn patient_requests_share_a_run_and_none_is_lost_to_a_running_one() {
    let (queue, second) = (Queue::new(QueueName::Instances), Duration::from_secs(1));
    [5, 2, 3].into_iter().for_each(|seconds| queue.add_within(Job("a", 1), seconds * second));
    let seen = runs(&queue, 1, MINUTE, |job, _, count| {
        if count == 0 {
            let (queue, job) = (queue.clone(), job.clone());
            tokio::spawn(async move { queue.add_within(job, 10 * second) });
        }
        Next { after: (count == 0).then_some(20 * second), ..Next::default() }
    })
    .await;
    assert_eq!(seen.iter().map(|run| run.2.as_secs()).collect::<Vec<_>>(), [2, 12]);
}
