from watchbill.core.fleet.election import Election, Role, leader


def test_the_abler_candidate_takes_over_and_an_equal_one_does_not(site):
    site.configure()
    store = site.project().store
    weak, able, equal = (Election(store, "duty", abilities) for abilities in ([], ["a"], ["b"]))
    assert [each.claim() for each in (weak, able, equal, weak)] == [Role.LEADER, Role.LEADER, Role.STANDBY, Role.NONE]
    assert leader(store, "duty").abilities == {"a"}


def test_a_full_redis_holds_an_election_and_a_clock_that_went_back_keeps_no_dead_leader(site):
    site.configure()
    store = site.project().store
    site.redis.set("watchbill:duty:leader", "host:1 dead", ex=3600)
    site.redis.config_set("maxmemory", 1)
    assert Election(store, "duty").claim() is Role.STANDBY
    assert site.redis.ttl("watchbill:duty:leader") <= 4
