"""A partner's queries against a served node's offers."""

import io

import polars as pl

from tests.support.nodes import ServedNode, introduce, serving

OFFERS = """
[offers.open]
input = "sales.csv"
peers = ["agency"]
runs_per_day = 20
epsilon_budget = 5
[offers.open.jobs.query]
may_join = "id"
may_group = "region"
may_aggregate = "amount"
bounds = "amount=0,10"

[offers.fixed]
input = "sales.csv"
peers = ["agency"]
runs_per_day = 20
[offers.fixed.jobs.query]
sql = "SELECT COUNT(*) AS n FROM shop JOIN agency USING (id)"
exact = true
"""
JOIN = "FROM agency JOIN shop USING (id)"


def test_a_partner_asks_only_what_is_offered_and_within_its_budget(tmp_path):
    shop, agency = ServedNode(tmp_path, "shop", True, OFFERS), ServedNode(tmp_path, "agency")
    sales = "".join(f"{n},{'north' if n % 2 else 'south'},{n % 7},{n}\n" for n in range(900))
    (shop.path / "sales.csv").write_text("id,region,amount,secret\n" + sales)
    introduce(shop, agency)
    viewers = "id\n" + "".join(f"{n}\n" for n in range(300, 1200))

    def ask(offer, sql, **options):
        return agency.submit(
            "", viewers, job="query", options={"sql": sql} | options, peer_dataset=offer
        ).wait(300)

    with serving(shop, agency):
        fixed = ask("fixed", "select count(*) as n\nfrom shop join agency using (id) -- the same", exact=True)
        other = ask("fixed", f"SELECT SUM(shop.amount) {JOIN}", exact=True)
        exact = ask("open", f"SELECT COUNT(*) {JOIN}", exact=True)
        unlisted, missing = (ask("open", f"SELECT SUM(shop.{name}) {JOIN}") for name in ("secret", "nothing"))
        own = ask("open", f"SELECT region, AVG(amount) AS mean {JOIN} GROUP BY 1", result_to="agency")
        too_many = ask("open", f"SELECT COUNT(*) {JOIN}")
        never_read = ask("open", f"SELECT SUM(shop.secret) {JOIN}")

    assert fixed.files["result.csv"] == b"n\n600\n"
    result = pl.read_csv(io.BytesIO(own.files["result.csv"]))
    assert result["region"].to_list() == ["north", "south"] and (result["mean"] - 3).abs().max() < 0.8
    assert [run.exit_code for run in (other, exact, unlisted, missing, too_many)] == [3] * 5
    assert "--sql" in other.message and "--exact" in exact.message and "budget" in too_many.message
    assert unlisted.message == missing.message and never_read.message == too_many.message
