"""Training and replay results in words, for the terminal."""

from typing import Any

_MAX_SPANS = 8
_SCORES = {
    "pass_f1": "pass F1",
    "count_error": "count error",
    "class_accuracy": "class accuracy",
}
_ZONE_SCORES = {
    "state_accuracy": "state accuracy",
    "occupied_accuracy": "while occupied",
    "always_state_accuracy": "state accuracy under policy always",
}


def _scores(figures: dict[str, float], details: bool) -> str:
    titles = _SCORES | _ZONE_SCORES if details else _SCORES
    return ", ".join(f"{title} {figures[name]:.3f}" for name, title in titles.items() if name in figures)


def describe_training(vehicles: dict[str, int], held_out: dict[str, float], details: bool = False) -> str:
    lines = ["Trained on " + ", ".join(f"{count} {name}" for name, count in vehicles.items()) + "."]
    if not held_out:
        return lines[0] + "\nThat is too little to hold any out, so its accuracy is unknown."
    scores = _scores(held_out, details)
    lines.append(f"Held out ({held_out['seconds']:.0f} s, {held_out['vehicles']:.0f} vehicles): {scores}.")
    if "starter_pass_f1" in held_out:
        lines.append(f"The starter model's pass F1 on the same time is {held_out['starter_pass_f1']:.3f}.")
    if details and "node_accuracy_float" in held_out:
        exact, fixed = held_out["node_accuracy_float"], held_out["node_accuracy_fixed"]
        lines.append(
            f"Loss from fixed point: {100 * (exact - fixed):+.2f} points "
            f"(one node's state accuracy is {exact:.4f} in floating point, {fixed:.4f} in integers)."
        )
    return "\n".join(lines)


def describe_replay(summary: dict[str, Any], details: bool = False) -> str:
    """`details` adds the methods, the zone's scores and the radio's traffic."""
    by_class = ", ".join(f"{count} {name}" for name, count in summary["passes_by_class"].items())
    methods = f" with policy {summary['policy']}, fusion {summary['fusion']}"
    lines = [f"Replayed {summary['duration_s']:.0f} s{methods * details}."]
    if summary["unobserved_s"] >= summary["duration_s"] - 5 and not summary["passes"]:
        lines.append("Passes: unknown, because no node heard the road.")
    else:
        lines.append(f"Passes: {summary['passes']} ({by_class}).")
    if summary["unobserved_s"] > 2:
        lines.append(
            f"Not observed: {summary['unobserved_s']:.0f} s, in which no node was up. Traffic then is unknown."
        )
    if summary["unreliable_s"]:
        spans = [
            f"{start:.0f}-{end:.0f} s: {cause}"
            for (start, end), cause in zip(summary["unreliable"], summary["unreliable_causes"], strict=True)
        ]
        shown = "; ".join(spans[:_MAX_SPANS] + ["..."] * (len(spans) > _MAX_SPANS))
        lines.append(f"Unreliable: {summary['unreliable_s']:.0f} s, in which the count may be far out ({shown}).")
    if "labelled_passes" in summary:
        lines.append(
            f"Against {summary['labelled_passes']} labels: {summary['missed_passes']} missed, "
            f"{summary['false_passes']} false; {_scores(summary, details)}."
        )
    if details:
        lines.append(
            f"Radio: {summary['frames_up']} frames up ({summary['bytes_up']} bytes), "
            f"{summary['frames_down']} down ({summary['bytes_down']} bytes)."
        )
    lines += ["", f"{'Modelled':<10}{'mean mA':>8}{'asleep':>8}{'mAh':>8}{'days':>7}"]
    head = summary["head"]
    for board in [*(node for node in summary["nodes"] if node["id"] != head["node"]), head]:
        name = f"node {board['id']}" if "id" in board else f"head + {head['node']}" if head["node"] else "head"
        lines.append(
            f"{name:<10}{board['mean_ma']:>8.1f}{board.get('asleep_share', 0):>8.0%}"
            f"{board['battery_mah']:>8.0f}{board['battery_days']:>7.1f}"
        )
    lines.append(f"{'all':<10}{summary['cluster_ma']:>8.1f}")
    if head["power"] == "battery" and not head["windows"]:
        lines.append(f"The head listens all the time, since nodes under policy {summary['policy']} cannot wait for it.")
    return "\n".join(lines)


def compare_policies(summaries: list[dict[str, Any]]) -> str:
    lines = [f"{'policy':<9}{'state accuracy':>15}{'pass F1':>9}{'frames up':>11}{'down':>7}{'node mA':>9}{'days':>6}"]
    for row in summaries:
        lines.append(
            f"{row['policy']:<9}{row['state_accuracy']:>15.3f}{row['pass_f1']:>9.3f}{row['frames_up']:>11}"
            f"{row['frames_down']:>7}{row['node_mean_ma']:>9.1f}{min(n['battery_days'] for n in row['nodes']):>6.1f}"
        )
    return "\n".join(lines)
