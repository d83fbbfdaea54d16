"""What `check` asks of a data set besides that its arrays fit the spec."""

from specnest.datasets._rules import bookkeeping, images, outliers, stats, videos
from specnest.datasets._rules.base import Rule

RULES = {
    # The validator looks for the infinities, while it has each piece at hand.
    "finite": Rule("no infinity in a leaf that the data set declares"),
    "time": Rule(
        "timestamps start at 0 and step by 1/fps",
        of_episode=bookkeeping.check_time,
        of_data_set=bookkeeping.note_lack_of_time,
    ),
    "indices": Rule(
        "frames, episodes and rows are in sequence, and every task is known",
        of_episode=bookkeeping.check_counters,
        of_data_set=bookkeeping.check_episode_order,
    ),
    "totals": Rule(
        "the totals in the metadata are those of the data",
        reads_values=False,
        of_data_set=bookkeeping.check_totals,
    ),
    "names": Rule(
        "each element has one name, which is the spec's",
        reads_values=False,
        of_data_set=bookkeeping.check_names,
    ),
    "videos": Rule(
        "each video is there, with the declared size and rate, and is long enough",
        reads_values=False,
        of_data_set=videos.check_listing,
        of_video=videos.check_file,
    ),
    "images": Rule(
        "frames decode to the declared size, and are neither blank nor all alike",
        of_episode=images.check_episode,
        of_video=images.check_video,
    ),
    "stats": Rule("stored statistics are those of the data", of_data_set=stats.check_stats),
    "outliers": Rule(
        "no episode is far from the others, or stuck where they move",
        of_episode=outliers.check_not_empty,
        of_data_set=outliers.check_outliers,
    ),
}
