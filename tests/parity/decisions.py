"""A decision in a form that kube-scheduler's and ours can be compared in."""


def comparable(feasible, scores, message):
    """kube-scheduler scores only a choice of two or more nodes, and leaves out plugins that skipped the pod."""
    counted = scores if len(feasible) > 1 else {}
    nonzero = {node: {plugin: score for plugin, score in each.items() if score} for node, each in counted.items()}
    return {"feasible": sorted(feasible), "scores": nonzero, "message": message}


def ours(explanations):
    decisions = {}
    for pod in explanations:
        scores = {node["name"]: node["scores"] for node in pod["nodes"] if node["feasible"]}
        assert all(node["total"] == sum(node["scores"].values()) for node in pod["nodes"])
        assert all(node["feasible"] != bool(node["reasons"]) for node in pod["nodes"])
        decisions[f"{pod['namespace']}/{pod['name']}"] = comparable(list(scores), scores, pod["message"])
    return decisions
