<?xml version="1.0" encoding="UTF-8"?>
<!-- The domain of the examples. Everything stays on 127.0.0.1. -->
<root>
  <ops_config type="DefaultOPSConfigImpl">
    <domains>
      <element type="Domain">
        <domainID>Examples</domainID>
        <domainAddress>239.255.70.1</domainAddress>
        <localInterface>127.0.0.1</localInterface>
        <metaDataMcPort>7100</metaDataMcPort>
        <debugMcPort>7101</debugMcPort>
        <resendNum>5</resendNum>
        <resendTimeMs>200</resendTimeMs>
        <topics>

          <!-- A topic is multicast unless it says otherwise. -->
          <element type="Topic">
            <name>Readings</name>
            <dataType>weather.Reading</dataType>
            <port>7110</port>
          </element>
          <element type="Topic">
            <name>FixedUDP</name>
            <dataType>weather.Reading</dataType>
            <transport>udp</transport>
            <address>127.0.0.1</address>
            <port>7111</port>
          </element>
          <element type="Topic">
            <name>FixedTCP</name>
            <dataType>weather.Reading</dataType>
            <transport>tcp</transport>
            <address>127.0.0.1</address>
            <port>7112</port>
          </element>

          <!-- With no address, publishers and subscribers find each other. -->
          <element type="Topic">
            <name>AnyUDP</name>
            <dataType>weather.Reading</dataType>
            <transport>udp</transport>
          </element>
          <element type="Topic">
            <name>AnyTCP</name>
            <dataType>weather.Reading</dataType>
            <transport>tcp</transport>
          </element>
          <element type="Topic">
            <name>InProcess</name>
            <dataType>weather.Reading</dataType>
            <transport>inprocess</transport>
          </element>

          <element type="Topic">
            <name>Questions</name>
            <dataType>weather.Question</dataType>
            <port>7113</port>
          </element>
          <element type="Topic">
            <name>Forecasts</name>
            <dataType>weather.Forecast</dataType>
            <port>7113</port>
          </element>

          <!-- Sent again, as resendNum and resendTimeMs say, until acknowledged. -->
          <element type="Topic">
            <name>Acked</name>
            <dataType>weather.Reading</dataType>
            <port>7114</port>
            <useAck>true</useAck>
          </element>

          <!-- Keeps the last sample of each key for subscribers that come late. -->
          <element type="Topic">
            <name>Reliable</name>
            <dataType>weather.Reading</dataType>
            <port>7115</port>
            <delivery>reliable</delivery>
            <historyDepth>1</historyDepth>
          </element>

        </topics>
      </element>
    </domains>
  </ops_config>
</root>
