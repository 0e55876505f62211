"""`roigate test-alert`."""

from roigate.cli.output import ConfigOption, JsonOption, print_json, say


def test_alert(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Send a test message to each alert channel."""
    from roigate.config.load import load_config
    from roigate.domain.errors import InputError, RoigateError, TemporaryError
    from roigate.operations.alerts.channels import channels
    from roigate.operations.alerts.notices import Notice

    settings = load_config(config).alerts
    if not (configured := channels(settings)):
        raise InputError("no alert channel is set: set ROIGATE_ALERTS__WEBHOOK, or sns_topic under [alerts]")
    notice = Notice(title="[roigate] Test", lines=["Alerts will arrive here."], link=settings.dashboard_url)
    errors = {}
    for name, channel in configured.items():
        try:
            channel.send(notice)
        except TemporaryError as error:
            errors[name] = str(error)
    if as_json:
        print_json({"channels": [{"channel": name, "error": errors.get(name)} for name in configured]})
    else:
        for name in sorted(configured.keys() - errors.keys()):
            say(f"The {name} channel accepted a test message.")
    if errors:
        raise RoigateError("\n".join(f"the {name} channel failed: {why}" for name, why in errors.items()))
