//! Plays a history: starts the controllers on a paused clock, takes the steps, and lets everything come to rest.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use fedsync::runtime::clock;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    at_rest,
    cast::{self, Cluster, Member},
    controllers,
    desired::Edit,
    history::{Action, DIVIDED, Disturbance, FAILOVER, History, ROUND_TRIP, STARTS, Start, Step},
    kubernetes,
    milestones::Reached,
    panics,
    people::People,
    transcript::Transcript,
    world::{Activity, SharedWorld, World},
};

/// Longer than any wait in a controller that has work left: a deadline of 15 s and then a retry delay of 30 s, or
/// the timeout of a member.
const QUIET: Duration = Duration::from_secs(47);
/// Far longer than the longest way to rest takes.
const LONGEST_WAY_TO_REST: Duration = Duration::from_secs(600);

/// The worlds that histories start from. The controllers have made them, once.
static START_WORLDS: LazyLock<BTreeMap<Start, (World, People)>> =
    LazyLock::new(|| STARTS.into_iter().chain([DIVIDED]).map(|start| (start, prepare(start))).collect());

pub struct Played {
    /// What the history reached before its faults stopped, or the first promise that it broke.
    pub outcome: Result<Reached, String>,
    pub transcript: Option<Transcript>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    Off,
    /// It about doubles the cost.
    On,
}

pub fn play(history: &History, recording: Recording) -> Played {
    let (mut world, people) = START_WORLDS[&history.start].clone();
    // A window opens at a full minute, which even a short history should reach.
    simulate(history.seed, "2030-01-02T00:00:55Z", async {
        if recording == Recording::On {
            world.transcript = Some(Transcript::new());
        }
        let mut player = Player::start(world, people).await;
        let outcome = player.play(history).await.map_err(|violation| format!("{violation:#}"));
        Played { outcome, transcript: player.world.lock().transcript.take() }
    })
}

fn prepare(start: Start) -> (World, People) {
    simulate(0, "2030-01-01T00:00:00Z", async {
        let mut world = World::empty();
        let people = People::set_up(&mut world);
        let mut player = Player::start(world, people).await;
        if let Some(parties) = start {
            player.act(Action::Apply(Edit::Place(parties)));
        }
        if let Err(violation) = player.heal().await {
            panic!("on the way to the start {start:?}: {violation:#}");
        }
        (player.world.lock().snapshot(), player.people)
    })
}

/// Runs `scene` on one thread, with a clock that jumps ahead whenever every task is waiting. Its tasks end with it.
fn simulate<T>(seed: u64, start_time: &str, scene: impl Future<Output = T>) -> T {
    panics::start_noticing();
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        clock::simulate_from(start_time.parse().unwrap());
        scene.await
    })
}

struct Player {
    world: SharedWorld,
    people: People,
    /// Someone promotes whatever a stage waits for, within a second.
    promotes_all: bool,
    /// The world's activity when it was last looked at, and since when that has stood.
    activity: Activity,
    last_change: Instant,
    last_request: Instant,
}

impl Player {
    async fn start(world: World, people: People) -> Self {
        let activity = world.activity;
        let world = Arc::new(Mutex::new(world));
        tokio::spawn(kubernetes::run(world.clone()));
        for cluster in Cluster::ALL {
            tokio::spawn(controllers::keep_running(world.clone(), cluster));
        }
        sleep(Duration::from_millis(ROUND_TRIP)).await;
        Self { world, people, promotes_all: false, activity, last_change: Instant::now(), last_request: Instant::now() }
    }

    async fn play(&mut self, history: &History) -> Result<Reached> {
        for step in &history.steps {
            self.world.lock().note(format_args!("{step:?}"));
            match *step {
                Step::Act(action) => self.act(action),
                Step::Disturb(disturbance) => self.disturb(disturbance),
                Step::Wait(milliseconds) => {
                    self.wait(Duration::from_millis(milliseconds)).await?;
                    self.world.lock().faults.end_outages();
                }
            }
        }
        let reached = self.world.lock().reached.clone();
        self.end_faults().await.context("after the last fault")?;
        if history.restarts_at_rest && self.rests_at_a_gate() {
            self.restart_in_silence().await.context("at a gate")?;
        }
        self.heal().await.context("after the last fault")?;
        if history.restarts_at_rest {
            self.restart_in_silence().await?;
        }
        Ok(reached)
    }

    fn act(&mut self, action: Action) {
        self.people.act(&mut self.world.lock(), action);
    }

    fn disturb(&self, disturbance: Disturbance) {
        let world = &mut *self.world.lock();
        world.faults.disturb(disturbance);
        if !matches!(disturbance, Disturbance::Lag(_) | Disturbance::Fail(_)) {
            world.wake_all();
        }
    }

    /// Fails if a promise has been broken by then.
    async fn wait(&self, duration: Duration) -> Result<()> {
        sleep(duration).await;
        match panics::take().or(self.world.lock().violation.clone()) {
            Some(violation) => bail!(violation),
            None => Ok(()),
        }
    }

    async fn end_faults(&mut self) -> Result<()> {
        self.change_world("the faults stop", |world| world.faults.end_all_but_cuts());
        for member in Member::ALL {
            let opening = self.world.lock().ledger.members[member].window_opens;
            if let Some(opening) = opening {
                self.wait(clock::elapsed(clock::now(), opening)).await?;
                self.last_change = Instant::now();
            }
        }
        self.settle().await
    }

    /// Whether a stage waits for its promotion, and all links work.
    fn rests_at_a_gate(&self) -> bool {
        let World { servers, faults, .. } = &*self.world.lock();
        let has_access = |member: Member| servers.on_initiator(&member.access()).is_some();
        servers.awaited_promotion().is_some()
            && faults.cut_members().is_empty()
            && Member::ALL.into_iter().all(has_access)
    }

    /// Lets people promote, and mend what they broke, and checks each state of rest on the way.
    async fn heal(&mut self) -> Result<()> {
        self.promotes_all = true;
        self.settle().await?;
        // Without its CRD, an initiator that restarts does nothing at all.
        if self.world.lock().servers.on_initiator(&cast::instance_definition()).is_none() {
            self.act(Action::ToggleDefinition);
            self.settle().await?;
        }
        self.reconnect().await?;
        at_rest::removals_are_finished(&self.world.lock().servers)?;

        self.world.lock().note(format_args!("the admins mend what they broke"));
        self.people.mend(&mut self.world.lock());
        self.settle().await?;
        self.wait_until_quiet(|player| player.last_request).await.context("the requests never stop")?;
        let world = self.world.lock();
        at_rest::everything_is_as_wanted(&world.servers, &world.ledger)
    }

    async fn reconnect(&mut self) -> Result<()> {
        let cut = self.world.lock().faults.cut_members();
        if !cut.is_empty() {
            // An initiator that has restarted begins to listen when its lists succeed, which may be a retry away.
            self.wait(2 * controllers::TIMING.heartbeat_period).await?;
            self.settle().await?;
        }
        for member in &cut {
            let world = self.world.lock();
            at_rest::silence_is_noticed(*member, &world.servers, &world.ledger)?;
        }
        let heard: Vec<_> = Member::ALL.into_iter().filter(|member| !cut.contains(member)).collect();
        if let [only] = heard[..] {
            let world = self.world.lock();
            at_rest::it_stands_in(only, &world.servers, &world.ledger)?;
        }
        for member in cut {
            self.change_world("a member is reconnected", |world| world.faults.disturb(Disturbance::Reconnect(member)));
        }
        self.settle().await
    }

    async fn restart_in_silence(&mut self) -> Result<()> {
        let before = self.world.lock().activity.write_requests;
        for cluster in Cluster::ALL {
            self.change_world("a controller restarts", |world| world.faults.disturb(Disturbance::Crash(cluster)));
        }
        self.wait(Duration::from_secs(20)).await?;
        ensure!(self.world.lock().activity.write_requests == before, "a restart at rest made a write");
        Ok(())
    }

    /// Changes the faults. The controllers get as long to answer that as they would a write.
    fn change_world(&mut self, what: &str, change: impl FnOnce(&mut World)) {
        let world = &mut *self.world.lock();
        world.note(format_args!("{what}"));
        change(world);
        world.wake_all();
        self.last_change = Instant::now();
    }

    async fn settle(&mut self) -> Result<()> {
        self.wait_until_quiet(|player| player.last_change).await
    }

    async fn wait_until_quiet(&mut self, since: impl Fn(&Self) -> Instant) -> Result<()> {
        let started = Instant::now();
        // An initiator that has restarted listens for longer than `QUIET` before a stand-in comes or goes.
        let quiet = if self.world.lock().ledger.fails_over() { Duration::from_millis(FAILOVER) } else { QUIET };
        loop {
            if self.promotes_all && self.world.lock().servers.awaited_promotion().is_some() {
                self.act(Action::BeginPromotion);
                self.act(Action::Promote);
            }
            let activity = self.world.lock().activity;
            if activity.changes != self.activity.changes {
                self.last_change = Instant::now();
            }
            if activity.requests != self.activity.requests {
                self.last_request = Instant::now();
            }
            self.activity = activity;
            if since(self).elapsed() >= quiet {
                return Ok(());
            }
            ensure!(started.elapsed() < LONGEST_WAY_TO_REST, "there is no rest after {LONGEST_WAY_TO_REST:?}");
            self.wait(Duration::from_secs(1)).await?;
        }
    }
}
