from examples import train_digits


def test_the_digits_example_reaches_97_percent(server):
    assert train_digits.main(server.url) >= 0.97
